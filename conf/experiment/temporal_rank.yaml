description: A linear encoder-decoder needs as much context as its target has temporal rank.
study: temporal_rank
sweeps:
  - target: &targets
      - {name: two_time, input_steps: 16, output_steps: 16}
      - {name: two_time, decay: power, input_steps: 16, output_steps: 16}
      - {name: copying, steps: 16}
    architecture: linear_encoder_decoder
    budget: {width: 16, context: [1, 2, 4, 8]}
    solver: construct
  - target: *targets
    architecture: [linear_encoder_decoder, encoder_decoder]
    budget: {width: 16, context: [2, 4, 8]}
    solver: {name: gradient, steps: 2000, batch_size: 128}
