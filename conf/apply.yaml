# What `tsgraft forecast` and `tsgraft evaluate` share.
defaults: [export, reading, _self_]
quantiles: null  # by default those of the run
by: null  # id or static columns to total by; [] for the grand total
period: null  # day, week, month, quarter, year or horizon
device: auto
