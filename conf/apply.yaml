# What `tsgraft forecast` and `tsgraft evaluate` share.
run: null
output: null
quantiles: [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]
device: auto
data:  # how to read the file; columns and frequency are those of the run
  path: null
  timezone: null
  date_order: null
  date_format: null
  decimal: null
  missing: null
  duplicates: null
  max_gap: null
  sheet: null
  separator: null
  encoding: null
  header_row: null
  skip_rows: null
