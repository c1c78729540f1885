# @package _global_
defaults:
  - shared/optuna
  - override /model: mal
  - _self_

hydra:
  sweeper:
    params:
      model.lags: 4, 8, 16, 32
      model.hidden: 8, 16, 32
      model.growth.lr: tag(log, interval(0.003, 0.05))
      model.growth.mask_l1: tag(log, interval(0.02, 1.0))
      model.growth.connection_l1: tag(log, interval(0.02, 1.0))
