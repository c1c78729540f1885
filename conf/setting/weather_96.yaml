# @package _global_
defaults:
  - override /data: weather
data:
  horizon: 96
