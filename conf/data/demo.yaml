# Generated hourly data: seasonal channels that lead others, and noise.
_target_: tsgraft.data.demo.DemoDataModule
horizon: 24
context: 256
val_share: 0.1
test_share: 0.2
val_windows: null
batch_size: null
rows: 3000  # of each series
channels: 6
ids: null  # a number of series makes it long data
lead: null  # steps by which a leader is ahead; by default the horizon
seed: 0
