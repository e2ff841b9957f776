defaults:
  - _self_
  - callbacks: none

# Where the gradient solver runs. None of this is part of a trial's key.
accelerator: auto  # cuda if torch finds a GPU, else cpu
devices: 1  # a number, auto for every GPU, or a list of GPU indices
strategy: auto  # ddp on several devices
num_nodes: 1

# These change the weights, as the callbacks may, so they are part of the key.
precision: null  # 64-true, 32-true, bf16-mixed or 16-mixed; null leaves it to solver.precision
accumulate_grad_batches: 1
gradient_clip_val: null  # null scales each gradient to unit length
gradient_clip_algorithm: null  # norm or value
