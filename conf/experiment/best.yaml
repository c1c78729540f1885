# @package _global_
# The graft with more views for Chronos-2, more validation, and a longer training of the regressor.
defaults:
  - override /model: graft
  - override /backbone: ttm
model:
  views: [sqrt, log, mirrored]
  validation_tokens: 36000
  regressor:
    steps: 3000
