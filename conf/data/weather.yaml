# Weather in Jena: 21 channels, every 10 minutes.
_target_: tsgraft.data.standard.WeatherDataModule
horizon: 96
context: 512
val_share: 0.1
test_share: 0.2
val_windows: null
batch_size: null
