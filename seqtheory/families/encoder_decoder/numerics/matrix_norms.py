"""The three norms of a two-time kernel, and smooth stand-ins for the two that are not smooth."""

import numpy as np

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import unit_of

ORDERS = {"l2": None, "hinf": 2, "l1": np.inf}


def matrix_norm(R: Array, norm: str) -> float:
    """The Hilbert-Schmidt norm ("l2"), the spectral norm ("hinf"), or max_t sum_s |R[t, s]| ("l1")."""
    if not np.isfinite(R).all():
        return np.inf
    unit = unit_of(R)
    return unit * float(np.linalg.norm(R / unit, ORDERS[norm]))


def smoothed(R: Array, norm: str, power: float, blur: float) -> tuple[float, Array]:
    """The `power`-norm of the singular values (hinf) or of the row sums of hypot(R, blur) (l1), and its gradient."""
    if norm == "hinf":
        U, sizes, Vt = np.linalg.svd(R, full_matrices=False)
    else:
        entries = np.hypot(R, blur)
        sizes = entries.sum(axis=1)
    value = float(sizes.max() * np.linalg.norm(sizes / sizes.max(), power))
    shares = (sizes / value) ** (power - 1)
    return value, U * shares @ Vt if norm == "hinf" else shares[:, None] * R / entries
