defaults:
  - _self_
  - data: demo
  - model: graft
  - backbone: ttm
  - trainer: default
  - optimizer: default
  - scheduler: none
  - callbacks: none
  - accelerator: auto
  - logger: auto
  - experiment: null
  - setting: null  # a data set with its horizon, as in the AdaPTS poster
  - search: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0
stride: 1  # test on every Nth window
quantiles: [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]
objective: val/mse  # what a search minimises and a leaderboard is ranked by
resume: null  # a run folder to finish
imports: []  # modules to import first, such as those with the classes of a resumed run
scheduler: {}
callbacks: {}  # also after callbacks=[]

calibration:
  enabled: true
  rolling: true  # false keeps the quantiles of the validation errors for ever
  memory: null  # recorded errors behind each quantile; by default as many as validation gave

hydra:
  output_subdir: null  # the run writes .hydra/ itself, resolved, and never over that of another run
  job:
    name: train
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}
  sweep:
    dir: outputs/sweeps/{name}  # named after the command, so that running it again finds what is finished
