effort: 1.0  # multiplies every stage's budget of steps
max_steps: null  # over all stages; when a limit is reached, the remaining stages run without steps
max_time: null  # DD:HH:MM:SS
checkpoint_every_s: 30.0
