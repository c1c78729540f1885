# Google's TimesFM 2.5: 200 M parameters, nine quantiles.
_target_: tsgraft.backbones.timesfm.TimesFM
name: google/timesfm-2.5-200m-transformers  # a hub id or a local folder
revision: null
memory_mb: 1024  # for activations; past it, gradients are recomputed
