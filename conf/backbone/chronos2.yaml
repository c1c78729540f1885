# Amazon's Chronos-2: 120 M parameters, 21 quantiles.
_target_: tsgraft.backbones.chronos2.Chronos2
name: amazon/chronos-2  # a hub id or a local folder
revision: null
memory_mb: 1024  # for activations; past it, gradients are recomputed
joint: false  # true lets the channels of a window attend to each other
group_size: 32  # the most channels that do so at once
