# @package _global_
# MAL's Fig. 6: the test error on traffic against the number of blocks.
defaults: [mal_fig7, _self_]
model:
  growth:
    max_blocks: 10
