# One rank for each GPU of this machine, or the ranks that torchrun started.
defaults: [auto, _self_]
devices: auto
strategy: ddp
