"""The l1 and l2 norms of a finite kernel (lags, outputs, inputs), safe from overflow and underflow."""

import math
from typing import NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array

EPSILON = float(np.finfo(float).eps)


class Interval(NamedTuple):
    """An enclosure of a norm."""

    low: float
    high: float

    def widened(self, slack: float) -> "Interval":
        """The enclosure after adding a kernel whose norm is at most `slack`."""
        return Interval(max(self.low - slack, 0.0), self.high + slack)

    def joined(self, other: tuple[float, float], p: int) -> "Interval":
        """The lp norm of two kernels on disjoint lags."""
        return Interval(*(a + b if p == 1 else math.hypot(a, b) for a, b in zip(self, other, strict=True)))

    def met(self, other: "Interval") -> "Interval":
        """What two enclosures of one number say together."""
        high = min(self.high, other.high)
        return Interval(min(max(self.low, other.low), high), high)


def unit_of(values: Array) -> float:
    """A power of two near the largest magnitude. Dividing by it is exact, and makes squaring safe."""
    return math.ldexp(1.0, max(math.frexp(float(np.abs(values).max(initial=0.0)))[1] - 1, -1000))  # never subnormal


def spectral_norms(matrices: Array) -> Array:
    """The largest singular value of each matrix along the last two axes, real or complex."""
    rows, columns = matrices.shape[-2:]
    if rows == columns == 1:
        return np.abs(matrices[..., 0, 0])
    unit = unit_of(matrices)
    wide = (matrices if rows <= columns else matrices.swapaxes(-1, -2)) / unit
    if min(rows, columns) > 2:
        gram = wide @ wide.conj().swapaxes(-1, -2)
        is_finite = np.isfinite(gram).all(axis=(-2, -1))  # LAPACK raises on a model that has overflowed.
        gram[~is_finite] = 0
        return np.where(is_finite, unit * np.sqrt(np.linalg.eigvalsh(gram)[..., -1]), np.inf)
    squares = np.einsum("...ij,...ij->...i", wide, wide.conj()).real
    if min(rows, columns) == 1:
        return unit * np.sqrt(squares[..., 0])
    cross = np.abs(np.einsum("...j,...j->...", wide[..., 0, :], wide[..., 1, :].conj()))
    first, second = squares[..., 0], squares[..., 1]
    return unit * np.sqrt((first + second) / 2 + np.hypot((first - second) / 2, cross))


def tap_norm(taps: Array, p: int) -> float:
    """The sum of the taps' spectral norms for p = 1; the Frobenius norm of all the taps for p = 2."""
    if p == 1:
        return float(spectral_norms(taps).sum())
    with np.errstate(over="ignore"):
        plain = float(np.linalg.norm(taps))
    if 1e-120 < plain < math.inf:  # No square that matters has underflowed.
        return plain
    unit = unit_of(taps)
    return unit * float(np.linalg.norm(taps / unit))
