"""The least mean squared error with which so many bits describe Gaussian or binary numbers."""

import numpy as np

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.information import fano

ROUNDING = 1e-12  # Of a matrix's norm: thousands of roundings, for a QR factorisation and an SVD.
WEIGHTING_STEPS = 24  # Twice as many raise the bound by under a percent.


def water_filling(variances: Array, bits: float) -> Array:
    """The distortion min(variance, level) of each of independent Gaussians that share `bits`, largest first.

    The level solves sum max(0, log2(variance / level)) / 2 = bits. The sum is the largest of its partial sums without
    the max, so the level is the largest of those that spend the bits on the first k.
    """
    logs = np.log2(variances[variances > 0])
    levels = (np.cumsum(logs) - 2 * bits) / np.arange(1, len(logs) + 1)
    return np.minimum(variances, np.exp2(levels.max(initial=-np.inf)))


def variances_of(singular_values: Array) -> Array:
    """The squares of computed singular values, rounded down."""
    return np.maximum(singular_values - ROUNDING * np.linalg.norm(singular_values), 0) ** 2


def best_weighted(rows: Array, bits: float) -> float:
    """The least sum_i a_i E|rows[i] x - estimate_i|^2 from `bits` about a white Gaussian x, for good weights a.

    `rows` is (steps, outputs, columns), and the weights sum to 1. Any weights give a bound, and it is concave in them.
    At its maximum all steps of positive weight have equal errors, so each weight is multiplied by its step's error.
    """
    steps = len(rows)
    weights, best = np.full(steps, 1 / steps), 0.0
    for _ in range(WEIGHTING_STEPS):
        weighted = (np.sqrt(weights)[:, None, None] * rows).reshape(-1, rows.shape[2])
        vectors, values, _ = np.linalg.svd(weighted, full_matrices=False)
        distortions = water_filling(variances_of(values), bits)
        if not distortions.any():
            break
        best = max(best, float(distortions.sum()))
        shares = (vectors**2 @ (distortions / distortions.sum())).reshape(steps, -1).sum(1)
        weights = shares / shares.sum()
    return best


def gaussian_distortion(rate: float) -> float:
    """The least mean squared error of standard Gaussians at `rate` bits each."""
    return 4.0**-rate


def binary_distortion(rate: float) -> float:
    """The same for fair signs: 4 e (1 - e), where the binary entropy of e is 1 - rate."""
    error_rate = fano(1, 2, 1 - rate)
    return 4 * error_rate * (1 - error_rate)
