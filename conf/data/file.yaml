# Your own CSV, TSV, Parquet or Excel file. What is null is read from the file.
_target_: tsgraft.data.file.FileDataModule
horizon: 24
context: null
val_share: 0.1
test_share: 0.2
val_windows: null
batch_size: null
path: null
targets: null  # by default every numeric column that has no other role
past_covariates: null
known_covariates: null
static_covariates: null  # columns with one value for each id
time_column: null  # a name, a list such as [year,month], or false to take the rows in order
id_column: null  # a name or a list of names, for long data
times_across: null  # true if each row is a series and the header holds the times
freq: null  # such as 15min, h, D, B, W, MS or QS
timezone: null  # such as Europe/Berlin
date_order: null  # dmy, mdy or ymd
date_format: null  # a strftime pattern
year_part: null  # what 2 counts in 2019-02: half, quarter, month, week, epiweek, day, or a kind of fraction
decimal: null  # comma or point
missing: null  # further words or numbers that mean "no value"
missing_codes: null  # false takes numbers such as -9999 as real
duplicates: null  # mean, sum, first or last
max_gap: null  # the longest run of missing periods to accept
sheet: null
separator: null
encoding: null  # utf-8 unless named
header_row: null  # counted from 1; 0 if there is none
skip_rows: null  # row numbers to leave out
