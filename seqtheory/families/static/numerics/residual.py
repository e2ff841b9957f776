"""Norms of a residual on an interval, from a bound on how far it strays from its chords."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array

MAX_BISECTIONS = 200
SPANS_PER_CELL = 16
SPARE_SPANS = 2**20
RELATIVE_TOLERANCE = 1e-12

Gap = Callable[[Array, Array], tuple[Array, Array]]
"""For intervals [a, b] that each lie in one cell: how far a function can fall below its chord, and rise above it."""


class Residual(NamedTuple):
    """A function that is continuous on each cell between two `edges`. `at(x, cell)` gives its values, and at an edge
    the limit from within the cell. Values are right to within `rounding`."""

    edges: Array
    at: Callable[[Array, Array], Array]
    rounding: float


class _Spans(NamedTuple):
    """Intervals [a, b] within cells, and the residual at their ends."""

    cell: Array
    a: Array
    b: Array
    left: Array
    right: Array

    @classmethod
    def of(cls, residual: Residual) -> "_Spans":
        cell, a, b = np.arange(len(residual.edges) - 1), residual.edges[:-1], residual.edges[1:]
        return cls(cell, a, b, residual.at(a, cell), residual.at(b, cell))

    def select(self, chosen: Array) -> "_Spans":
        return _Spans(*(column[chosen] for column in self))

    def bisect(self, residual: Residual) -> "_Spans":
        middle = (self.a + self.b) / 2
        value = residual.at(middle, self.cell)
        halves = (self.cell, self.a, middle, self.left, value), (self.cell, middle, self.b, value, self.right)
        return _Spans(*map(np.concatenate, zip(*halves, strict=True)))

    def range(self, gap: Gap) -> tuple[Array, Array]:
        below, above = gap(self.a, self.b)
        return np.minimum(self.left, self.right) - below, np.maximum(self.left, self.right) + above


class Enclosure(NamedTuple):
    """low <= supremum <= high. It is `closed` if the two agree up to rounding."""

    low: float
    high: float
    closed: bool


def enclose_supremum(residual: Residual, gap: Gap, evaluations: int) -> Enclosure:
    """sup |residual| by branch and bound: bisect every span that could still hold a larger value than any seen."""
    spans = _Spans.of(residual)
    low = high = 0.0
    for remaining in reversed(range(MAX_BISECTIONS)):
        low = max(low, np.abs(spans.left).max(), np.abs(spans.right).max())
        least, most = spans.range(gap)
        ceilings = np.maximum(most, -least)
        live = ceilings > low * (1 + RELATIVE_TOLERANCE) + residual.rounding
        evaluations -= int(np.count_nonzero(live))
        if not live.any() or evaluations < 0 or not remaining:
            break
        high = max(high, ceilings.max(where=~live, initial=0.0))
        spans = spans.select(live).bisect(residual)
    return Enclosure(float(low), float(max(low, high, ceilings.max())), not live.any())


def polynomial_l2(residual: Residual, degree: int) -> float:
    """The root mean square of a residual that is a polynomial of at most `degree` on each cell."""
    edges = residual.edges
    values, weights = _at_gauss_nodes(residual, np.arange(len(edges) - 1), edges[:-1], edges[1:], degree + 1)
    scale = np.abs(values).max() or 1.0
    return float(scale * np.sqrt(weights @ (values / scale) ** 2 @ np.diff(edges) / (edges[-1] - edges[0])))


def polynomial_l1(residual: Residual, gap: Gap, degree: int) -> float:
    """The mean size of a residual that is a polynomial of at most `degree` on each cell.

    A span is bisected until the residual keeps one sign on it, or is its own chord up to rounding. Only noise in
    the values can make the spans multiply, and then the chords stand in for the residual.
    """
    spans, total = _Spans.of(residual), 0.0
    for remaining in reversed(range(MAX_BISECTIONS)):
        least, most = spans.range(gap)
        signed = (least >= 0) | (most <= 0)
        straight = most - least <= np.abs(spans.right - spans.left) + residual.rounding
        settled = (
            signed | straight | (not remaining or len(signed) > SPANS_PER_CELL * len(residual.edges) + SPARE_SPANS)
        )
        cell, a, b, left, right = spans.select(settled)
        values, weights = _at_gauss_nodes(residual, cell, a, b, degree // 2 + 1)
        total += (b - a) @ np.where(signed[settled], np.abs(weights @ values), _mean_size_of_line(left, right))
        if settled.all():
            break
        spans = spans.select(~settled).bisect(residual)
    return float(total / (residual.edges[-1] - residual.edges[0]))


def _at_gauss_nodes(residual: Residual, cell: Array, a: Array, b: Array, count: int) -> tuple[Array, Array]:
    """The values (count, spans), and the weights that turn them into each span's mean."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.array([residual.at(a + (b - a) * share, cell) for share in (nodes + 1) / 2]), weights / 2


def _mean_size_of_line(left: Array, right: Array) -> Array:
    crosses = np.sign(left) * np.sign(right) < 0
    left, right = np.abs(left), np.abs(right)
    return (left + right) / 2 - left * np.divide(right, left + right, out=np.zeros_like(left), where=crosses)
