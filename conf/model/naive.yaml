_target_: tsgraft.baselines.naive.Naive
season: 1  # steps, or auto for the shortest cycle of the data
