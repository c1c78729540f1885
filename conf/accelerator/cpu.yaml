defaults: [auto, _self_]
device: cpu
