"""The theorems on linear models with m states."""
