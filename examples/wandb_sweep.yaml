# wandb sweep examples/wandb_sweep.yaml, and then the `wandb agent` command that it prints.
command: [tsgraft, train, "${args}"]
method: bayes
run_cap: 30
metric: {name: val/mse, goal: minimize}
parameters:
  data: {value: illness}
  model: {value: linear_vae}
  model.beta: {distribution: log_uniform_values, min: 0.01, max: 4.0}
  model.descent.lr: {distribution: log_uniform_values, min: 0.0001, max: 0.03}
  model.latents: {values: [null, 2, 4]}
  model.revin: {values: [true, false]}
