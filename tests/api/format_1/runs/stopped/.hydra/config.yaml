seed: 1
stride: 1
quantiles:
- 0.05
- 0.1
- 0.2
- 0.3
- 0.4
- 0.5
- 0.6
- 0.7
- 0.8
- 0.9
- 0.95
objective: val/mse
resume: null
calibration:
  enabled: true
  rolling: true
  memory: null
data:
  _target_: tsgraft.data.demo.DemoDataModule
  horizon: 4
  context: 16
  val_share: 0.1
  test_share: 0.2
  val_windows: null
  batch_size: null
  rows: 300
  channels: 2
  ids: null
  lead: null
  seed: 0
model:
  _target_: tsgraft.baselines.lstm.LSTM
  hidden: 2
  layers: 1
  descent:
    steps: 1500
    batch_size: 64
    lr: 0.003
    weight_decay: 0.0
    check_every: 50
    patience: 5
    check_series: 2048
    min_gain: 0.002
backbone:
  _target_: tsgraft.backbones.ttm.TTM
  name: ibm-granite/granite-timeseries-ttm-r2
  revision: null
  memory_mb: 256
trainer:
  effort: 0.02
  max_steps: null
  max_time: null
  checkpoint_every_s: 30.0
accelerator:
  device: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto
logger:
  kind: auto
