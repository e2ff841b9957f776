"""Norms and factorisations of two-time kernels."""
