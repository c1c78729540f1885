# Generated daily sales, with promotions, launches and regions.
_target_: tsgraft.data.retail.RetailDataModule
horizon: 28
context: null
val_share: 0.1
test_share: 0.2
val_windows: null
batch_size: null
items: 18
days: 730
seed: 0
