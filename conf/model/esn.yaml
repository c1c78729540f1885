_target_: tsgraft.baselines.esn.ESN
states: 1000  # validation picks the history, input scale, leak, spectral radius and penalty
