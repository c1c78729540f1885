# @package _global_
# MAL's Fig. 7: the saliency of a traffic network's first three blocks.
defaults:
  - override /model: mal_paper
objective: val/rmse_raw
model:
  growth:
    max_blocks: 3
    min_information: 0.0  # no target stops early
hydra:
  mode: MULTIRUN  # a sweep ends by drawing its recipe's figure
  sweeper:
    params:
      data: sh_traffic
