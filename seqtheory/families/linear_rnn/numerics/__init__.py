"""Algorithms behind the construction and the bounds."""
