device: auto
devices: 1
num_nodes: 1
strategy: auto
precision: auto  # of the backbones: auto, fp32 or bf16
