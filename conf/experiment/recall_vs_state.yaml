description: Error against the size of the state on recall and induction, for attention and recurrent models, with the proven line.
study: recall_vs_state
sweeps:
  # Real values in affine states, where N3 holds. With one head and scalar values, a bare layer has `width` numbers.
  - target: &values {name: value_recall, pairs: 8}
    architecture: linear_attention
    budget: {width: [1, 2, 3, 4, 5, 6, 7, 8, 10, 12]}
    solver: construct
    norm: &precise {name: l2, precision: 0.002}  # At the usual 1%, a model on the bound would seem to be below it.
  - target: *values
    architecture:
      - {name: linear_attention, bare: true}
      - {name: deltanet, bare: true}
      - {name: mamba, bare: true}
      - &ssm {name: ssm, modes: complex}
    budget: {width: [2, 4, 6, 7, 8, 12]}
    solver: {name: gradient, steps: 500, learning_rate: 0.03}
    norm: *precise

  # Recall. In pilot runs the rate 0.03 gained the gated models at most 0.02, and 0.003 left attention on its plateau.
  - target: &recall {name: recall, pairs: 4, vocabulary: 32}
    architecture: &attention {name: transformer, normalisation: rms}
    budget: {width: [16, 32], feedforward: 32, heads: 1, depth: 2}
    solver: &adam {name: gradient, optimizer: adam, steps: 1000, batch_size: 64, learning_rate: 0.01}
    norm: &rate {name: error_rate, steps: 65536}
  - {target: *recall, architecture: [linear_attention, deltanet], budget: {width: [4, 8, 16], depth: 1}, solver: *adam, norm: *rate}
  - {target: *recall, architecture: mamba, budget: {width: [8, 16, 32], depth: 1}, solver: *adam, norm: *rate}
  - {target: *recall, architecture: [min_gru, gru], budget: {width: [16, 64], depth: 1}, solver: *adam, norm: *rate}
  # The comparison rests on these two failing, so each picks of two rates. The tcn reaches the size of attention's
  # cache, and its window spans the sequence.
  - target: *recall
    architecture: &tcn {name: tcn, activation: relu}
    budget: {width: [16, 128], depth: 4}
    solver: &tuned {name: gradient, optimizer: adam, steps: 1000, batch_size: 64, learning_rate: [0.01, 0.03]}
    norm: *rate
  - {target: *recall, architecture: *ssm, budget: {width: [16, 256]}, solver: *tuned, norm: *rate}
  - target: *recall
    architecture: &codes {name: linear_attention, taps: 2, value_size: 1}
    budget: {width: [4, 8, 12, 15]}
    solver: construct
    norm: *rate

  # The same fits with their states rounded, where N2 holds, and a GRU that is small enough to meet that bound.
  - target: *recall
    architecture: *attention
    budget: {width: 32, feedforward: 32, heads: 1, depth: 2, bits: &bits [1, 2, 3, 4, 6, 8]}
    solver: *adam
    norm: *rate
  - {target: *recall, architecture: [linear_attention, deltanet], budget: {width: 16, depth: 1, bits: *bits}, solver: *adam, norm: *rate}
  - {target: *recall, architecture: *codes, budget: {width: 15, bits: *bits}, solver: construct, norm: *rate}
  - {target: *recall, architecture: gru, budget: {width: 2, depth: 1, bits: [1, 2, 3, 4, 5, 6, 7, 8]}, solver: *adam, norm: *rate}

  # Induction. At the rate 0.01, attention can stay on its plateau for all these steps.
  - target: induction
    architecture: *attention
    budget: {width: [16, 32], feedforward: 32, heads: 1, depth: 2}
    solver: {name: gradient, optimizer: adam, steps: 1000, batch_size: 64, learning_rate: 0.003}
    norm: *rate
  - {target: induction, architecture: [linear_attention, mamba, min_gru], budget: {width: [2, 8], depth: 1}, solver: *adam, norm: *rate}
  - {target: induction, architecture: *tcn, budget: {width: [16, 128], depth: 5}, solver: *tuned, norm: *rate}
  - {target: induction, architecture: *ssm, budget: {width: [16, 256]}, solver: *tuned, norm: *rate}
  - {target: induction, architecture: *codes, budget: {width: 1}, solver: construct, norm: *rate}
