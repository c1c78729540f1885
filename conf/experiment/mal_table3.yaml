# @package _global_
# MAL's Table III: chaotic systems, 20 steps ahead.
objective: val/rmse_raw
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: lorenz,double_pendulum,triple_pendulum
      model: lstm_multi,esn,mal_reservoir,naive
