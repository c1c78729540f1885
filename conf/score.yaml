defaults: [reading, _self_]
forecast: null
by: null
output: null
data:
  id_column: null
  time_column: null
  static_covariates: null
  freq: null
