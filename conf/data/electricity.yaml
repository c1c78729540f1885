# Electricity use: 321 channels, hourly.
_target_: tsgraft.data.standard.ElectricityDataModule
horizon: 96
context: 512
val_share: 0.1
test_share: 0.2
val_windows: null
batch_size: null
