"""How fast a matrix contracts. Norms prove it; the spectral radius does not."""

import numpy as np

from seqtheory.numerics.arrays import Array

ROUNDING = 1 + 1e-11  # Covers the error of a computed largest singular value.


def operator_norm(matrix: Array) -> float:
    """An overestimate of the largest singular value, by at most a part in 10^9.

    With orthogonal columns the row sums of |A'A| give it (Gershgorin), and no eigenvalue need be computed.
    """
    unit = float(np.abs(matrix).max()) or 1.0
    scaled = matrix / unit
    gram = scaled.T @ scaled
    square = np.abs(gram).sum(axis=1).max()
    if square > (1 + 1e-9) * gram.diagonal().max():
        square = np.linalg.eigvalsh(gram)[-1]
    return ROUNDING * unit * float(square) ** 0.5


def scaled_contraction(matrix: Array) -> tuple[float, float] | None:
    """r < 1 and max(D)/min(D) for a positive diagonal D with ||D A D^-1|| <= r; None if none was found.

    It tries D = I, then Perron's scaling, for which the norm is at most the spectral radius of |A|.
    """
    for scaling in (lambda: np.ones(len(matrix)), lambda: _perron_scaling(np.abs(matrix))):
        d = scaling()
        if _norm_from_below(matrix, d) < 1 and (rate := operator_norm(d[:, None] * matrix / d)) < 1:
            return rate, float(d.max() / d.min())
    return None


def nilpotent_depth(pattern: Array) -> int | None:
    """For a strictly lower triangular pattern, the least n with |A|^n = 0; else None."""
    if pattern.diagonal().any() or np.triu(pattern).any():
        return None
    depth = np.zeros(len(pattern), int)
    for i, row in enumerate(pattern):
        depth[i] = 1 + depth[row != 0].max(initial=0)
    return int(depth.max())


def _perron_scaling(magnitudes: Array) -> Array:
    """By a few power steps. Any positive scaling is valid, so they need not converge."""
    left = right = np.ones(len(magnitudes))
    for _ in range(16):  # Adding the iterate keeps it positive, and damps periodic patterns.
        left, right = magnitudes.T @ left + left / 4, magnitudes @ right + right / 4
        left, right = left / left.max(), right / right.max()
    return np.sqrt(left / right)


def _norm_from_below(matrix: Array, d: Array) -> float:
    """A few power steps on D A D^-1: enough to reject most matrices without a singular value decomposition."""
    v = np.cos(np.arange(len(d)))
    for _ in range(4):
        image = d * (matrix @ (v / d)) / (np.linalg.norm(v) or 1.0)
        v = matrix.T @ (d * image) / d
    return float(np.linalg.norm(image))
