# @package _global_
defaults:
  - override /data: etth1
data:
  horizon: 96
