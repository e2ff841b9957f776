"""Fits and lower bounds for stacks of lower triangular matrices, (heads, steps, steps)."""
