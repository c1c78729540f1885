defaults: [apply, _self_]
paths: null
