# Mutually Adaptable Learning: each target grows its own network on a closed-form start.
_target_: tsgraft.mal.module.MAL
start: ridge  # or, with nothing fitted: last (the last value) or mean (of the training rows)
wide: 256  # the width of the blocks that all targets share; 0 leaves them out
derived_features: true  # changes, the calendar and the start's forecast, beside the channels' values
lags: 16  # how much of the context the blocks read; the start reads up to 1,024 rows
max_features: 128
hidden: 16
embedding: 8
units:  # the pool: any subclasses of tsgraft.mal.units.Unit, with their options
  - _target_: tsgraft.mal.units.MLP
  - _target_: tsgraft.mal.units.CNN
  - _target_: tsgraft.mal.units.RNN
masks: true
connections: true
refit: true  # at the end, the start and the wide blocks learn from the later rows too
growth:
  max_blocks: 6
  warmup_steps: 40
  contest_steps: 20
  train_steps: 200
  tune_steps: 60
  check_every: 20
  patience: 3
  batch_size: null  # by default data.batch_size, or else 128
  lr: 0.02
  weight_decay: 0.1
  mask_l1: 0.2
  connection_l1: 0.25
  connection_threshold: 0.01
  likelihood: gaussian  # or poisson, for counts; auto picks by the data
  output: ridge  # or gradient
  gates: true  # false keeps every block
  min_gain: 0.01
  folds: 3
  min_t: 2.0
  min_information: 0.01
  tune_information: 0.1
