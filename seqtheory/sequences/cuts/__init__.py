"""Cutting time in two: what the past does to the future, and the pasts that a small state must confuse."""
