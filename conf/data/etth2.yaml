# Electricity transformer 2: 7 channels, hourly. The shares are of the first 14,400 rows.
_target_: tsgraft.data.standard.ETTh2DataModule
horizon: 96
context: 512
val_share: 0.2
test_share: 0.2
val_windows: null
batch_size: null
