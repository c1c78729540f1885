defaults: [auto, _self_]
device: mps
