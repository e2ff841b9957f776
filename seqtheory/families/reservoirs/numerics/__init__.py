"""Reservoir dynamics and features, on plain arrays."""
