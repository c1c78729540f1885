kind: wandb
project: null  # by default WANDB_PROJECT, or tsgraft
entity: null
name: null  # by default the model, the data and what was swept
group: null  # by default the sweep
tags: []
offline: false  # without a key it is offline anyway
log_model: true  # the saved model as an artifact
