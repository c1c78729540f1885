defaults: [shared/learned_adapter, _self_]
_target_: tsgraft.adapts.variants.VAE
beta: 0.5
sigma: null  # of the likelihood; null learns it
