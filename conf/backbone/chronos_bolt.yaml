# Amazon's Chronos-Bolt: 9 M parameters at its smallest, nine quantiles.
_target_: tsgraft.backbones.chronos_bolt.ChronosBolt
name: amazon/chronos-bolt-tiny  # a hub id or a local folder
revision: null
memory_mb: 256  # for activations; past it, gradients are recomputed
recall: 320  # observed rows that later passes read, past 64 steps; 2048 reads the whole context
