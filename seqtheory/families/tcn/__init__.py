"""Nonlinear temporal convolutional networks."""
