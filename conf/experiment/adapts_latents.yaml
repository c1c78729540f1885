# @package _global_
# The poster's curve of error against the number of latents.
defaults:
  - override /data: illness
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: pca,linear_vae,vae
      model.latents: 1,2,3,5,7
