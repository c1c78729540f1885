# @package _global_
# Submits to Slurm, with one task for each device of each node.
defaults:
  - auto@accelerator
  - override /hydra/launcher: submitit_slurm
  - _self_

accelerator:
  strategy: ddp

hydra:
  launcher:
    name: tsgraft
    nodes: ${accelerator.num_nodes}
    tasks_per_node: ${accelerator.devices}
    gpus_per_node: null  # by default one for each device, where the partition has GPUs
    timeout_min: 240
    max_num_timeout: 10  # requeues at the time limit; those on pre-emption are not counted
