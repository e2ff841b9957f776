description: Each layer divides the error of a square by four; products, polynomials and smooth functions follow.
study: yarotsky
sweeps:
  - target: square
    architecture: relu_network
    solver: yarotsky_polynomial
    budget: {width: 3, depth: [1, 2, 4, 6, 8, 12, 16, 20]}
  - target: square
    architecture: relu_network
    solver: balanced_knots
    budget: {width: [3, 6, 12, 18, 24, 36, 48, 60], depth: 1}
  - target: square
    architecture: relu_network
    solver: gradient
    budget: {width: 6, depth: [1, 2, 4, 8]}
    seeds: [0, 1, 2]
  - target: product
    architecture: relu_network
    solver: yarotsky_polynomial
    budget: {width: 6, depth: &depths [2, 4, 8, 12, 16, 20]}
  - target: [{name: product, dimension: 4}, polynomial]
    architecture: relu_network
    solver: yarotsky_polynomial
    budget: {width: 12, depth: *depths}
  - target: wave
    architecture: relu_network
    solver: {name: yarotsky_smooth, order: 2}
    budget: {width: [64, 128, 256, 512], depth: 9}
    norm: l2
  - target: wave
    architecture: relu_network
    solver: {name: yarotsky_smooth, order: 3}
    budget: {width: [64, 128, 256, 512], depth: 21}
    norm: l2
  - target: {name: wave, dimension: 2}
    architecture: relu_network
    solver: [{name: yarotsky_smooth, order: 2}, {name: yarotsky_smooth, order: 3}]
    budget: {width: [512, 1024, 4096, 16384], depth: 21}
    norm: l2
