# @package _global_
# MAL's Fig. 5: forecasts of three chaotic systems.
defaults:
  - override /model: mal_reservoir
objective: val/rmse_raw
hydra:
  mode: MULTIRUN  # a sweep ends by drawing its recipe's figure
  sweeper:
    params:
      data: lorenz,double_pendulum,triple_pendulum
