# An LSTM encoder that attends to channels, and a decoder that attends to lags.
defaults: [shared/comparator, _self_]
network:
  _target_: tsgraft.baselines.darnn.DARNN
  hidden: 16
