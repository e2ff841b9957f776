"""Algorithms behind the sequence targets and their norms."""
