# @package _global_
# For linear_vae and vae.
defaults:
  - shared/optuna
  - override /model: linear_vae
  - _self_

hydra:
  sweeper:
    params:
      model.descent.lr: tag(log, interval(0.0001, 0.03))
      model.descent.weight_decay: 0.0, 0.01, 0.1
      model.beta: tag(log, interval(0.01, 4.0))
