# The model's own: AdamW; for model=mal and mal_paper, with a step count for each target.
lr: null  # by default each stage's, such as model.descent.lr and model.growth.lr
weight_decay: null  # likewise
