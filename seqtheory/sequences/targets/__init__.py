"""Linear kernels and nonlinear filters."""
