description: Three ReLUs delay a binary input for as long as their digits last, so memory is counted in bits.
study: precision_is_memory
sweeps:
  - target: [{name: binary_delay, lag: 2}, {name: binary_delay, lag: 4}, &delay {name: binary_delay, lag: 6},
             {name: binary_delay, lag: 9}, {name: binary_delay, lag: 12}]
    architecture: {name: rnn, activation: relu}
    budget: {width: 3, bits: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26]}
    solver: construct
    horizon: &horizon 32
  - target: *delay
    architecture: linear_rnn
    budget: {width: [3, 7], bits: &bits [1, 2, 3, 4, 6, 8, 13]}
    horizon: *horizon
  - target: *delay
    architecture: gru
    budget: {width: [3, 7], bits: *bits}
    solver: {name: gradient, steps: 2000}
    horizon: *horizon
