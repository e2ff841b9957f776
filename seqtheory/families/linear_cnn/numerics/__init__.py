"""Fits and sketches of tensor trains."""
