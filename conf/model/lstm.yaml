_target_: tsgraft.baselines.lstm.LSTM
hidden: 64
layers: 1
descent:
  steps: 1500  # of the winner; each trial, and a last stage at a tenth of the rate, take a fifth as many
  batch_size: null  # by default data.batch_size, or else up to 64
  lr: 0.003
  weight_decay: 0.0
  check_every: 50
  patience: 5
  check_series: 2048
  min_gain: 0.002
