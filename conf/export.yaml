run: null
output: null
imports: []  # modules that hold classes of your own
backbone:
  name: null  # a folder, or a list of them, with a copy of the model's frozen weights
