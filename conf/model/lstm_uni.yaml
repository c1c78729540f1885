# An LSTM on each target alone.
defaults: [shared/comparator, _self_]
network:
  _target_: tsgraft.baselines.plain_lstm.UnivariateLSTM
  hidden: 50
