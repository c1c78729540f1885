defaults: [auto, _self_]
device: gpu
