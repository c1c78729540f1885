defaults: [linear_ae, _self_]
dropout: 0.1
