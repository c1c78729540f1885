# @package _global_
# The graft without Chronos-2 or adapters, and with one network, trained for less, as the regressor.
defaults:
  - override /model: graft
  - override /backbone: ttm
model:
  companions: []
  adapt: []
  regressors: 1
  regressor:
    steps: 300
    check_every: 150
