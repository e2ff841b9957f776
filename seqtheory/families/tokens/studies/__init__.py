"""The figures of the experiments on tokens."""
