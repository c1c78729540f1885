defaults: [linear_ae, _self_]
hidden: [128, 128]
descent:
  lr: 0.001
