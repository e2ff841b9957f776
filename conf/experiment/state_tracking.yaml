description: Parity and S3, trained on 8 steps and tested on up to 256, with and without negative eigenvalues.
study: state_tracking
sweeps:
  # One layer. It has no convolution: with one, even two reflections mostly failed to learn S3 from such short sequences.
  - &one_layer
    target: parity
    architecture:
      - &delta {name: deltanet, taps: 1, heads: 8, key_size: 4, value_size: 2}
      - &signed_delta {<<: *delta, negative_eigenvalues: true}
      - &diagonal {name: min_gru, taps: 1}
      - &signed_diagonal {<<: *diagonal, negative_eigenvalues: true}
      # The published convolution helps a layer without negative eigenvalues to fit the training length.
      - {<<: *delta, taps: 4}
    budget: {width: 16, depth: 1}
    # The layers that fail come closer to fitting at this rate than at 0.005.
    solver: &trained {name: gradient, length: 8, steps: 800, batch_size: 64, learning_rate: 0.05}
    norm: &norm {name: error_rate, steps: 32768}
    horizon: &horizons [8, 64]
    seeds: [0, 1, 2, 3]
  - <<: *one_layer
    target: group_product
    architecture:
      - *delta
      - *signed_delta
      - {<<: *delta, reflections: 2}
      - {<<: *signed_delta, reflections: 2}
      - *signed_diagonal
  - <<: *one_layer
    target: &both [parity, group_product]
    architecture: gru
    budget: {width: 32}
    solver: {<<: *trained, learning_rate: 0.02}
  # With rotary positions alone, 1 and 11 would have the same output.
  - <<: *one_layer
    target: *both
    architecture: {name: transformer, position: sinusoidal, normalisation: layer, head_size: split}
    budget: {width: 16, depth: 2, heads: 2, feedforward: 32}
    solver: {<<: *trained, learning_rate: 0.005}  # It fits parity far better than at 0.02.
  - &constructed
    target: parity
    architecture: {name: deltanet, negative_eigenvalues: true, value_size: 1}
    budget: {width: 1}
    solver: construct
    norm: *norm
    horizon: *horizons
  - <<: *constructed
    target: group_product
    architecture: {name: deltanet, negative_eigenvalues: true, value_size: 1, reflections: 2}
    budget: {width: 2}
