"""The layout of the data that the compiled scans take. It does not import Numba."""

from typing import NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array

LANES = 16  # Four AVX registers of float64: enough independent sums to hide an addition's latency.
DENSE_FROM = 0.5  # The share of non-zero entries from which BLAS beats the sparse product.


class Matrix(NamedTuple):
    """A matrix by compressed rows, or, if `dense` is not empty, in full."""

    starts: Array
    columns: Array
    values: Array
    dense: Array


def pack(matrix: Array) -> Matrix:
    """The form of `matrix` that multiplies fastest."""
    present = matrix != 0
    dense = np.count_nonzero(present) >= DENSE_FROM * matrix.size
    entries = np.empty(0, np.intp) if dense else np.flatnonzero(present)
    starts = np.searchsorted(entries, matrix.shape[1] * np.arange(len(matrix) + 1)).astype(np.uint32)
    full = np.array(matrix if dense else matrix[:0], float, order="C")
    return Matrix(starts, (entries % matrix.shape[1]).astype(np.uint32), matrix.take(entries).astype(float), full)
