"""Kernel and filter targets, their norms, and the bounds that any architecture can get."""
