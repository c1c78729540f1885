# The Lorenz system, simulated in steps of 0.01.
_target_: tsgraft.data.chaos.LorenzDataModule
horizon: 20
context: 100
val_share: 0.1
test_share: 0.4
val_windows: null
batch_size: null
rows: 25000
scored_step: ${.horizon}  # null scores every step
