description: Every sequence architecture against every kind of memory, at about 300 parameters each.
study: architecture_matrix
sweeps:
  - &row
    target: [damped_oscillation, power_law, delay, wiener, narma, forced_oscillator]
    architecture: [linear_rnn, rnn]
    budget: {width: 16}
    solver: {name: auto, steps: 1500, batch_size: 32}
    horizon: 64
  - {<<: *row, architecture: linear_cnn, budget: {width: 5, depth: 7}}
  - {<<: *row, architecture: {name: ssm, modes: complex}, budget: {width: 100}}
  - {<<: *row, architecture: gru, budget: {width: 9}}
  - {<<: *row, architecture: lstm, budget: {width: 8}}
  - {<<: *row, architecture: tcn, budget: {width: 4, depth: 7}}
  - {<<: *row, architecture: transformer, budget: {width: 4, feedforward: 8, heads: 1, depth: 2}}
  - {<<: *row, architecture: esn, budget: {width: 43}}
  - {<<: *row, architecture: [linear_reservoir, state_affine], budget: {width: 13}}
