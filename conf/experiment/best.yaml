# @package _global_
# The graft with two views for Chronos-2, more validation, and a longer training of the regressor.
defaults:
  - override /model: graft
  - override /backbone: ttm
model:
  views: [sqrt, plain]
  validation_tokens: 40000
  regressor:
    steps: 2000
