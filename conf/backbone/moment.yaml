# MOMENT: an encoder whose linear head is fitted on your data first.
_target_: tsgraft.backbones.moment.Moment
name: AutonLab/MOMENT-1-small  # a hub id or a local folder
revision: null
memory_mb: 256  # for activations; past it, gradients are recomputed
