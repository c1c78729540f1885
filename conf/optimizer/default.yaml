# The model's own: AdamW, or for grown blocks an AdamW in which each target keeps its own clock.
lr: null  # by default model.descent.lr and model.growth.lr
weight_decay: null  # likewise
