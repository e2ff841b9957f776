"""Compression of a bank of independent kernels into small recurrences, with a lower bound for each."""
