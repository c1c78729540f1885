# @package _global_
defaults:
  - shared/optuna
  - override /model: graft
  - _self_

hydra:
  sweeper:
    params:
      model.descent.lr: tag(log, interval(0.0003, 0.01))
      model.leads: 1, 3, 6
      model.network.lags: 1, 2, 4, 8
      model.network.hidden: 8, 16, 32
      model.min_weight: interval(0.0, 0.2)
