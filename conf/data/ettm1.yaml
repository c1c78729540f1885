# Electricity transformer 1: 7 channels, every 15 minutes. The shares are of the first 57,600 rows.
_target_: tsgraft.data.standard.ETTm1DataModule
horizon: 96
context: 512
val_share: 0.2
test_share: 0.2
val_windows: null
batch_size: null
