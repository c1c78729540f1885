defaults: [pca, _self_]
kind: svd
