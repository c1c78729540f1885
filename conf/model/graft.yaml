_target_: tsgraft.graft.module.Graft
companions: [chronos_bolt]  # backbones beside the one that `backbone` names
adapt: [ttm]  # backbones to try an affine adapter on; it costs three forecasts a training series
descent:
  steps: 120
  lr: 0.003
  check_every: 20
  patience: 2
  check_series: 1024
folds: 3  # a stage must help in most of this many consecutive parts of validation
min_weight: 0.05  # a backbone that earns less is not run again
leads: 3  # other channels offered to a target's blocks: this many by level, and as many by change
residual_series: 2048  # training series that the backbones forecast, for the blocks to learn from
refit: true  # at the end, the ridge learns from the validation rows too
network:
  lags: 2
  hidden: 16
  embedding: 8
growth:
  max_blocks: 3
  min_gain: 0.01
