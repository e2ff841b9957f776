"""The theorems on linear CNNs."""
