"""Dilated linear CNNs, whose kernels are tensor trains."""
