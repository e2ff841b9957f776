"""The figures of the reservoir experiments."""
