# @package model
latents: null  # by default one a channel
revin: true
pca_first: null  # reduce to this many principal components before the adapter
samples: 25  # of a probabilistic adapter
centred: true  # the samples' mean becomes the forecast from the mean latents
shrink: true  # toward the identity, as far as validation leaves doubt
head_again: false  # refit MOMENT's head after the adapter
descent:
  steps: 200
  batch_size: null  # windows; by default data.batch_size, or else as many as give the backbone about 128 series
  lr: 0.003
  weight_decay: 0.0
  check_every: 25
  patience: 3
  check_series: 2048
  min_gain: 0.002
