"""The theorems on reservoirs."""
