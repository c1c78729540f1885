# An LSTM on all channels.
defaults: [shared/comparator, _self_]
network:
  _target_: tsgraft.baselines.plain_lstm.MultivariateLSTM
  hidden: 50
