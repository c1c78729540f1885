defaults: [shared/learned_adapter, _self_]
_target_: tsgraft.adapts.variants.Flow
layers: 2
hidden: [64]
affine: false  # put the couplings between affine maps, which allows latents and dropout
dropout: 0.0
descent:
  lr: 0.001
