"""Constructions for the bare layers."""
