"""Reservoir computing: fixed dynamics and a fitted readout."""
