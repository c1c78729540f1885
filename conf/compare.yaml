by: null  # by default the runs' objective
output: null  # by default the first folder
