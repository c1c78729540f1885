_target_: tsgraft.graft.module.Graft
companions: [chronos2]  # backbones beside the one that `backbone` names; Chronos-2 becomes the rootstock
views: [sqrt]  # how the rootstock sees the targets, at one pass each: plain or sqrt
validation_tokens: 14000  # of the rootstock: a third on validation, and the rest on the latest rows
members: [regressor, theta, damped, ridge, season]  # blended with the other backbones; also last_value
min_weight: 0.05  # a member that earns less is dropped, except the regressor
regressors: 3  # networks whose quantiles the regressor averages
regressor:
  steps: 500
  lr: 0.003
  weight_decay: 0.5
  check_every: 250
adapt: [ttm]  # backbones to try an affine adapter on; it costs three forecasts a training series
descent:
  steps: 120
  lr: 0.003
  check_every: 20
  patience: 2
  check_series: 1024
folds: 3  # a block must help in most of this many consecutive parts of validation
leads: 3  # other channels offered to a target's blocks: this many by level, and as many by change
residual_series: 2048  # training series that the members forecast, for the blocks to learn from
refit: true  # at the end, the ridge, the regressor and the blend's weights learn from the later rows too
network:
  lags: 2
  hidden: 16
  embedding: 8
growth:
  max_blocks: 3
  min_gain: 0.01
