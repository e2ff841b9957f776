description: Linear RNNs and CNNs, each on a target that shares its structure and on one that shares the other's.
sweeps:
  - target: [exponential_sum, tensor_train]
    architecture: linear_rnn
    budget: {width: [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 20]}
    horizon: 1024
  - target: [exponential_sum, tensor_train]
    architecture: linear_cnn
    budget: {width: [1, 2, 3, 4, 5], depth: 10}
    horizon: 1024
