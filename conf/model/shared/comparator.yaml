# @package model
# What the baselines of the MAL paper share.
_target_: tsgraft.baselines.comparators.ComparatorModule
lags: 60  # the most of the context that it reads
descent:
  steps: 600
  batch_size: null  # by default data.batch_size, or else 64
  lr: 0.005
  weight_decay: 0.0
  check_every: 25
  patience: 6
  check_series: 8192
  min_gain: 0.002
