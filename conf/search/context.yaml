# @package _global_
# For any model, and so for those that tune themselves or learn nothing: ridge, esn, pca and the like.
defaults:
  - shared/optuna
  - override /model: ridge
  - _self_

hydra:
  sweeper:
    params:
      data.context: tag(log, int(interval(16, 512)))
