"""Functions of known regularity."""
