"""Readouts, fitted by ridge regression or constructed."""
