# @package _global_
# The graft with Chronos-2 as well, which sees the channels jointly.
defaults:
  - override /model: graft
  - override /backbone: ttm
model:
  companions: [chronos_bolt, chronos2_joint]
