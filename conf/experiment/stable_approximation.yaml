description: How near the unit circle polynomial memory puts the poles, and how fragile and how trainable each parameterisation is.
study: stable_approximation
sweeps:
  - &trained
    target:
      - {name: exponential_sum, weights: [0.4, 0.3, 0.2, 0.1], timescales: [0.5, 1, 2, 4]}
      - &polynomial {name: power_law, exponent: 1.1, rate: 0.1}
    architecture:
      - {name: ssm, parameterisation: direct}
      - {name: ssm, parameterisation: exp}
      - {name: ssm, parameterisation: softplus}
      - {name: ssm, parameterisation: best}
    budget: {width: [1, 4, 8]}
    solver: {name: gradient, steps: 1000}
    horizon: 8192
  - {<<: *trained, target: *polynomial, budget: {width: 8}, solver: {name: gradient, steps: 1000, optimizer: adam}}
  - {<<: *trained, architecture: linear_rnn, solver: construct}
