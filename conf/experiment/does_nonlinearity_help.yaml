description: Linear, selective and gated models on linear and nonlinear targets, with the bound that binds each.
study: does_nonlinearity_help
sweeps:
  - &linear
    target: power_law
    norm: [hinf, l2]
    architecture: linear_rnn
    solver: construct
    budget: &budget {width: [1, 2, 3, 4, 6]}
    horizon: &horizon 64
  - <<: *linear
    architecture: [&min_gru {name: min_gru, bare: true}, &mamba {name: mamba, bare: true}, gru]
    solver: &training {name: gradient, steps: 1000}
    seeds: &seeds [0, 1]
  - &nonlinear
    target: [wiener, forced_oscillator]
    architecture: [linear_rnn, *min_gru, *mamba, gru]
    solver: *training
    seeds: *seeds
    budget: *budget
    horizon: *horizon
  - {<<: *nonlinear, architecture: state_affine, solver: construct}
