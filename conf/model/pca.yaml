_target_: tsgraft.adapts.variants.FixedProjection
kind: pca
latents: null  # by default one a channel
revin: true
