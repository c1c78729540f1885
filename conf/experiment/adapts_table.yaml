# @package _global_
# The AdaPTS poster's table. The poster's own backbone is backbone=moment.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      setting: etth1_96,etth1_192,illness_24,illness_60,weather_96,weather_192
      model: identity,pca,linear_ae,dropout_ae,linear_vae,vae
      seed: 0,1,2
