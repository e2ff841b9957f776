"""Adaptive piecewise Chebyshev interpolation, and the integrals that it gives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from seqtheory.numerics.arrays import Array

TERMS = 12  # Enough for rounding accuracy on a piece that resolves the function, yet cheap around a jump.
_MAX_SPLITS = 2**16  # Noise never converges; this bounds its time and memory.
_MAX_ROUNDS = 60  # After 53 halvings a piece is as narrow as float64 can tell.

# The nodes include both ends, so that no jump can hide between the last node and an edge.
_NODES = chebyshev.chebpts2(TERMS)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, TERMS - 1))
_MEANS = np.array([0 if k % 2 else 1 / (1 - k**2) for k in range(TERMS)])


class Pieces(NamedTuple):
    """Chebyshev `series` (pieces, TERMS, ...) on intervals, each cut from the first interval numbered in `owners`."""

    starts: Array
    widths: Array
    owners: Array
    series: Array

    def integrals(self) -> Array:
        """The integral over each piece."""
        return np.einsum("p,k,pk...->p...", self.widths, _MEANS, self.series)

    def errors(self) -> Array:
        """An estimate of each piece's L1 error: the size of its last terms."""
        return self.widths * np.abs(self.series[:, -2:]).reshape(len(self.series), -1).sum(axis=1)


def resolve(function: Callable[[Array], Array], starts: Array, widths: Array, rtol: float, atol: float = 0) -> Pieces:
    """Halve the intervals until the estimated L1 error is below atol + rtol x the L1 norm, or too many are halved.

    `function` maps times (n,) to values (n, ...).
    """
    pieces, splits = _interpolated(function, starts, widths, np.arange(len(starts))), 0
    for _ in range(_MAX_ROUNDS):
        errors, wanted = pieces.errors(), atol + rtol * np.abs(pieces.integrals()).sum()
        if not errors.sum() > wanted or splits > _MAX_SPLITS:
            break
        rough = errors > max(wanted / len(errors), errors.max() / 1e4)  # The worst first, so that noise waits.
        splits += int(rough.sum())
        left, half = pieces.starts[rough], pieces.widths[rough] / 2
        halves = _interpolated(function, np.r_[left, left + half], np.tile(half, 2), np.tile(pieces.owners[rough], 2))
        pieces = Pieces(*(np.concatenate([old[~rough], new]) for old, new in zip(pieces, halves, strict=True)))
    return pieces


def evaluate(edges: Array, series: Array, times: Array) -> Array:
    """The interpolant with these ascending `edges`, and 0 past the last."""
    piece = np.clip(np.searchsorted(edges, times, side="right") - 1, 0, len(series) - 1)
    x = 2 * (np.minimum(times, edges[-1]) - edges[piece]) / (edges[piece + 1] - edges[piece]) - 1
    basis = chebyshev.chebvander(x, series.shape[1] - 1) * (times <= edges[-1] * (1 + 1e-15))[:, None]
    return np.einsum("nk,nk...->n...", basis, series[piece])


def _interpolated(function: Callable[[Array], Array], starts: Array, widths: Array, owners: Array) -> Pieces:
    values = function((starts[:, None] + widths[:, None] * (1 + _NODES) / 2).ravel())
    series = _TO_SERIES @ values.reshape(len(starts), TERMS, -1)
    return Pieces(starts, widths, owners, series.reshape(len(starts), TERMS, *values.shape[1:]))
