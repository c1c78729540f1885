defaults: [linear_vae, _self_]
hidden: [128, 128]
descent:
  lr: 0.001
