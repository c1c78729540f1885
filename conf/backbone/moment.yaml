# MOMENT: an encoder whose linear head is fitted on your data first.
_target_: tsgraft.backbones.moment.Moment
name: AutonLab/MOMENT-1-small  # a hub id or a local folder
revision: null
memory_mb: 1024  # for activations; past it, gradients are recomputed
head_series: 4096  # training series that fit the head
