# @package _global_
# MAL's Fig. 8: the saliency of the first block over three iterations.
defaults: [mal_fig7, _self_]
