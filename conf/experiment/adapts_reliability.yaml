# @package _global_
# The poster's reliability diagram, which is in the run's report with the raw and the calibrated curve.
defaults:
  - override /data: etth1
  - override /model: linear_vae
