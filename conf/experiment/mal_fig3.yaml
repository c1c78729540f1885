# @package _global_
# MAL's Fig. 3: the information that units hold of each lag, at the paper's settings and once trained.
defaults: [mal_fig7, _self_]
