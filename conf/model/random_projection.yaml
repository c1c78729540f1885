defaults: [pca, _self_]
kind: random
