# Bilinear layers with attention over time.
defaults: [shared/comparator, _self_]
network:
  _target_: tsgraft.baselines.tabl.TABL
  hidden: 32
  times: 8  # what the first layer maps the lags to
