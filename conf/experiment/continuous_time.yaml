description: Kernels of one, two and three derivatives in continuous time, and the bracket as the step shrinks.
study: continuous_time
sweeps:
  - target:
      - {name: delayed_gamma, order: 1}
      - {name: delayed_gamma, order: 2}
      - {name: delayed_gamma, order: 3}
      - continuous_power_law
    architecture: continuous_rnn
    budget: {width: [1, 2, 3, 4, 6, 8, 12, 16]}
  - target:
      - {name: delayed_gamma, order: 1, dt: 0.2}
      - {name: delayed_gamma, order: 1, dt: 0.1}
      - {name: delayed_gamma, order: 1, dt: 0.04}
      - {name: delayed_gamma, order: 1, dt: 0.02}
    architecture: continuous_rnn
    budget: {width: [2, 4, 8]}
