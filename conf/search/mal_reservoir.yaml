# @package _global_
defaults:
  - shared/optuna
  - override /model: mal_reservoir
  - _self_

hydra:
  sweeper:
    params:
      model.differences: 1, 2, 3, 4
      model.hidden: 100, 200, 400, 800
      model.embedding: 16, 32, 64
