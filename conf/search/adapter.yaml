# @package _global_
# For every learned adapter: linear_ae, dropout_ae, deep_ae, flow and the VAEs.
defaults:
  - shared/optuna
  - override /model: linear_ae
  - _self_

hydra:
  sweeper:
    params:
      model.descent.lr: tag(log, interval(0.0001, 0.03))
      model.descent.weight_decay: 0.0, 0.01, 0.1
      model.descent.batch_size: 8, 16, 32
      model.revin: true, false
