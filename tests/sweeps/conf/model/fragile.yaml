_target_: tests.sweeps.running.Fragile
fault: null
lr: 0.01
