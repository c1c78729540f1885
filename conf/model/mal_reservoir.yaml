# MAL for chaotic systems: wide random blocks, of which only the output layers are trained.
_target_: tsgraft.mal.reservoir.MALReservoir
differences: 3
hidden: 400
embedding: 32
units:  # a sharp one for the state alone, and a smooth one that reads its differences too
  - {_target_: tsgraft.mal.units.RandomFeatures, gain: 2.8, fade: 0.0, latest: 1}
  - {_target_: tsgraft.mal.units.RandomFeatures, gain: 0.85, fade: 0.6, latest: 1}
max_blocks: 10
max_examples: 6000
min_gain: 0.002
folds: 1
refit: true  # at the end, the output layers learn from the later rows too
