# MAL as published: Algorithm 1, with the settings that the authors released for flu.
defaults: [mal, _self_]
start: last  # nothing is fitted: the blocks learn the change from the last value
wide: 0
derived_features: false  # the channels' values, and the target's own, which no mask can drop
refit: false
lags: 60  # the whole window of each of the paper's data sets
max_features: 512
hidden: 10
embedding: 16
growth:
  max_blocks: 10
  # Their 30 and 50 epochs. An epoch of theirs gives each of three units about one batch, as a step does here.
  warmup_steps: 30
  contest_steps: 50
  train_steps: 20
  tune_steps: 10
  check_every: 10
  batch_size: 64
  lr: 0.01
  weight_decay: 0.01
  mask_l1: 0.01
  connection_l1: 0.01
  connection_threshold: 0.0001
  likelihood: auto  # Poisson for counts
  output: gradient
  gates: false
  tune_information: 0.01
