"""The figures of the static experiments."""
