defaults: [shared/learned_adapter, _self_]
_target_: tsgraft.adapts.variants.AE
hold: null  # encoder or decoder: keep that side at the identity
