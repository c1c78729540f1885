# @package _global_
defaults:
  - override /data: illness
data:
  horizon: 60
