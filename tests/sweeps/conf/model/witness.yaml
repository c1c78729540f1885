_target_: tests.sweeps.witness.Witness
company: 1
