_target_: tsgraft.adapts.variants.Identity
