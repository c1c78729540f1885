# Google Flu Trends with temperature: 29 countries, weekly.
_target_: tsgraft.data.locations.GoogleFluDataModule
horizon: 1
context: 60
val_share: 0.1
test_share: null  # the protocol's 133 rows
val_windows: null
batch_size: null
all_locations: false  # true: every location is a target, not every fifth
