description: The tent map and radial functions by composition, against a bound and what gradient descent finds.
study: depth_separation
sweeps:
  - target: &tent {name: tent, folds: 4}
    architecture: relu_network
    solver: construct
    budget: {width: [1, 2, 3, 4, 6, 8, 12, 16, 32], depth: 1}
    norm: l1
  - target: *tent
    architecture: relu_network
    solver: &trained
      - {name: gradient, steps: 2000}
      - {name: gradient, steps: 2000, optimizer: adam}
    budget: {width: [4, 8, 32], depth: 1}
    norm: l1
    seeds: [0, 1]
  - target: *tent
    architecture: relu_network
    solver: *trained
    budget: {width: [8, 16], depth: 2}
    norm: l1
    seeds: [0, 1]
  - target: [{name: tent, folds: 2}, {name: tent, folds: 5}, {name: tent, folds: 10}, {name: tent, folds: 20}]
    architecture: relu_network
    solver: tent_composition
    budget: {width: 2, depth: 20}
    norm: l1
  - target: &radial [{name: radial, frequency: 2}, {name: daniely, dimension: 2}]
    architecture: relu_network
    solver: radial_composition
    budget: {width: [16, 32, 64, 128, 256], depth: 2}
  - target: *radial
    architecture: relu_network
    solver: *trained
    budget: {width: 256, depth: 1}
  - target: *radial
    architecture: relu_network
    solver: *trained
    budget: {width: 24, depth: 2}
