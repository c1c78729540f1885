# A CNN whose deeper levels serve further horizons, under a shared LSTM.
defaults: [shared/comparator, _self_]
network:
  _target_: tsgraft.baselines.mlcnn.MLCNN
  hidden: 32
  further: 2  # the auxiliary horizons
