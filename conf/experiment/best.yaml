# @package _global_
# The graft with two views for Chronos-2, and more validation.
defaults:
  - override /model: graft
  - override /backbone: ttm
model:
  views: [sqrt, plain]
  validation_tokens: 56000
