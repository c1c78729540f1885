# Beside the options of train.
windows: null
step: null
cutoffs: null
by: null
period: null
output: null
