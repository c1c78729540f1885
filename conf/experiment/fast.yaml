# @package _global_
# The graft on TTM alone.
defaults:
  - override /model: graft
  - override /backbone: ttm
model:
  companions: []
