"""Causal mixing matrices, such as attention heads, and the recurrences that may replace them."""
