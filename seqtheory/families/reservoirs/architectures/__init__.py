"""Echo state networks, linear reservoirs and state-affine systems."""
