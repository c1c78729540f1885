_target_: torch.optim.lr_scheduler.CosineAnnealingLR
T_max: 200
eta_min: 0.0
interval: step
