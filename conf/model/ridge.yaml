_target_: tsgraft.baselines.ridge.Ridge
per_target: true  # correct the shared map for each target, up to 64 of them
refit: false  # at the end, learn from the later rows too
