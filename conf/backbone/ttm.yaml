# IBM's Tiny Time Mixer: 0.8 M parameters, point forecasts.
_target_: tsgraft.backbones.ttm.TTM
name: ibm-granite/granite-timeseries-ttm-r2  # a hub id or a local folder
revision: null  # null is main, rolled out past 96 steps; `fitting` picks the one made for context and horizon
memory_mb: 256  # for activations; past it, gradients are recomputed
