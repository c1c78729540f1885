# @package _global_
# The graft without Chronos-2.
defaults:
  - override /model: graft
  - override /backbone: ttm
model:
  companions: []
