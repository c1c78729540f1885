# @package _global_
# MAL's Table II: one step ahead at many locations.
objective: val/rmse_raw
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: sh_traffic,google_flu,us_climate
      model: lstm_uni,lstm_multi,sgnn,darnn,tabl,mlcnn,mal_paper,naive,mal
