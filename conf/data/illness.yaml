# Influenza-like illness in the US: 7 channels, weekly.
_target_: tsgraft.data.standard.IllnessDataModule
horizon: 24
context: 512
val_share: 0.1
test_share: 0.2
val_windows: null
batch_size: null
