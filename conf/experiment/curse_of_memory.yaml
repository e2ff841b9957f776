description: The width that a fixed error takes as memory lengthens, and what gradient descent takes, by tuned Adam and by BFGS.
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
    budget: {width: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]}
    solver: construct
    horizon: 256
  - <<: *slower_decay
    budget: {width: [2, 3, 4, 8]}
    solver: &trained
      - {name: gradient, steps: 1000}
      - {name: gradient, steps: 1000, optimizer: adam}
    seeds: [0, 1, 2]
  - <<: *later_peak
    budget: {width: [16]}
    solver: *trained
    seeds: [0, 1, 2]
