defaults: [apply, _self_]
stride: 1
cutoffs: null
