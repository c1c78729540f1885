effort: 1.0  # multiplies every stage's budget of steps
max_steps: null  # over all stages; when a limit is reached, the remaining stages run without steps
max_time: null  # DD:HH:MM:SS
checkpoint_every_s: 30.0
# Arguments of Lightning's Trainer, where null is its default. Add any other with +trainer.NAME=VALUE.
max_epochs: null  # an epoch is the steps between two checks on validation
gradient_clip_val: null  # by default 1, and none for grown blocks
accumulate_grad_batches: null
log_every_n_steps: null
