"""Constructions for the nonlinear recurrent networks."""
