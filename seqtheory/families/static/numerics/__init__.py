"""Layers, pieces, knots and bases, as plain arrays."""
