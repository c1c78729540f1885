# @package _global_
# The graft without Chronos-2, and without adapters.
defaults:
  - override /model: graft
  - override /backbone: ttm
model:
  companions: []
  adapt: []
