# Amazon's Chronos-Bolt: 9 M parameters at its smallest, nine quantiles.
_target_: tsgraft.backbones.chronos_bolt.ChronosBolt
name: amazon/chronos-bolt-tiny  # a hub id or a local folder
revision: null
memory_mb: 256  # for activations; past it, gradients are recomputed
recall: 320  # observed steps that passes after the first read; 2048 reads the whole context
