description: An echo state network fits only its readout; an RNN of the same width also moves its recurrent weights.
study: random_vs_trained
sweeps:
  - target: &targets
      - {name: wiener, linear: {name: exponential, decay: 0.75}}
      - narma
      - forced_oscillator
    architecture: esn
    budget: {width: [4, 8, 16, 32, 128, 512]}
    horizon: 64
    seeds: [0, 1]
  - target: *targets
    architecture: rnn
    budget: {width: [4, 8, 16]}
    horizon: 64
    seeds: [0, 1]
