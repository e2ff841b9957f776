description: The width that a fixed error takes as memory lengthens, beside what Adam reaches at one setting.
study: curse_of_memory
sweeps:
  - &slower_decay
    target:
      - {name: power_law, exponent: 2.0}
      - {name: power_law, exponent: 1.4}
      - {name: power_law, exponent: 1.1}
      - {name: power_law, exponent: 0.8}
    architecture: linear_rnn
    budget: {width: [1, 2, 3, 4, 5, 6, 7, 8]}
    solver: construct
    horizon: 1024
  - &later_peak
    target:
      - {name: airy, centre: 8}
      - {name: airy, centre: 32}
      - {name: airy, centre: 64}
      - {name: airy, centre: 96}
    architecture: linear_rnn
    budget: {width: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 24]}
    solver: construct
    horizon: 1024
  - <<: *slower_decay
    budget: {width: [2, 3, 4, 5, 6, 8]}
    solver: &adam {name: gradient, steps: 2000, learning_rate: 0.01}
    seeds: [0, 1, 2]
  - <<: *later_peak
    budget: {width: [2, 4, 8, 12, 24]}
    solver: *adam
    seeds: [0, 1, 2]
