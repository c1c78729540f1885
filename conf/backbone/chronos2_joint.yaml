# Chronos-2 on all channels of a window at once.
defaults:
  - chronos2
  - _self_

joint: true
