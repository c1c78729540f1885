defaults: [default, _self_]
_target_: torch.optim.AdamW
betas: [0.9, 0.999]
