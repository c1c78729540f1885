# Traffic jam index in Shanghai: 68 regions, every 10 minutes.
_target_: tsgraft.data.locations.ShanghaiTrafficDataModule
horizon: 1
context: 48
val_share: 0.1
test_share: null  # the protocol's 1,273 rows
val_windows: null
batch_size: null
all_locations: false  # true: every location is a target, not every fifth
