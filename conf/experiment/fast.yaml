# @package _global_
# The graft without Chronos-2 or adapters, and with a shorter training.
defaults:
  - override /model: graft
  - override /backbone: ttm
model:
  companions: []
  adapt: []
  regressor:
    steps: 300
    check_every: 150
