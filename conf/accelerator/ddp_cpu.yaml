defaults: [ddp, _self_]
device: cpu
devices: 2
