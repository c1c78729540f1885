defaults: [default, _self_]
effort: 0.02
