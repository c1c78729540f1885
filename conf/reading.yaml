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
  times_across: null
  year_part: null
  missing_codes: null
  separator: null
  encoding: null
  header_row: null
  skip_rows: null
