# @package _global_
defaults:
  - shared/optuna
  - override /model: lstm
  - _self_

hydra:
  sweeper:
    params:
      model.hidden: 32, 64, 128, 256
      model.layers: 1, 2
      model.descent.lr: tag(log, interval(0.0003, 0.01))
