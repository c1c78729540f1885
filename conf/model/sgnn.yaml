# An MLP under the sparse group lasso.
defaults: [shared/comparator, _self_]
network:
  _target_: tsgraft.baselines.sgnn.SGNN
  hidden: 32
  l1: 0.0001
