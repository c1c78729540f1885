kind: auto  # csv in a run folder; the Python API has none, and logs nothing
