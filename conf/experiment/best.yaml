# @package _global_
# The graft with more validation for Chronos-2, and more networks in the regressor.
defaults:
  - override /model: graft
  - override /backbone: ttm
model:
  validation_tokens: 42000
  regressors: 6
