"""Norms of a residual on an interval, from a bound on how far it strays from its chords."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from seqtheory.numerics.arrays import Array

MAX_BISECTIONS = 200  # floats crowd near 0, so a cusp there takes more than the 52 that exhaust them elsewhere
SPANS_PER_CELL = 16  # with SPARE_SPANS, more than the zeros of a residual need; past that it is noise
SPARE_SPANS = 2**20
RELATIVE_TOLERANCE = 1e-12  # an enclosure this narrow is closed
SAMPLES = 8  # random points in each cell, to find the slope of a narrow peak
ZOOMS = 52  # halvings of a step, down to the rounding of a cell's length
NODES = 16  # of the interpolant on a cell; higher orders would need fewer cells, and magnify rounding more
LEBESGUE = 2.8  # no less than the Lebesgue constant of so many Chebyshev nodes, (2 / pi) log NODES + 1

Curve = Callable[[Array], Array]
Gap = Callable[[Array, Array], Array]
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


def enclose_supremum(residual: Residual, gap: Gap, evaluations: int) -> tuple[float, float, bool]:
    """low <= sup |residual| <= high, and whether the two agree up to rounding.

    By branch and bound: bisect every span that could still hold a larger value than any seen.
    """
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
    return float(low), float(max(low, high, ceilings.max())), not live.any()


def interpolation_gap(f: Curve, edges: Array, remainder: Array) -> Gap:
    """The gap of a function that lies within `remainder` of its interpolant at NODES Chebyshev nodes on each cell.

    The interpolant's curvature is local, and in it the terms of a sum cancel as they do in the function.
    """
    nodes, lengths = chebyshev.chebpts1(NODES), np.diff(edges)
    values = f((edges[:-1] + np.outer(nodes + 1, lengths / 2)).ravel()).reshape(NODES, -1)
    series = np.linalg.solve(chebyshev.chebvander(nodes, NODES - 1), values - values[0])
    curvature = np.abs(chebyshev.chebder(series, 2)).sum(axis=0)  # With the cell as [-1, 1].

    def gap(a: Array, b: Array) -> Array:
        cell = np.searchsorted(edges[1:-1], a, side="right")
        size = curvature[cell] * ((b - a) / lengths[cell]) ** 2 / 2 + 2 * remainder[cell]
        return np.array([size, size])

    return gap


def search_supremum(residual: Residual, rng: np.random.Generator, cells: int) -> float:
    """The largest |residual| that a local search finds, in so many of the cells whose ends or samples are worst."""
    spans = _Spans.of(residual)
    points = np.vstack([spans.a, spans.b, rng.uniform(spans.a, spans.b, (SAMPLES, len(spans.a)))])
    sizes = np.abs([residual.at(x, spans.cell) for x in points])
    cell = np.argsort(sizes.max(axis=0))[-cells:]
    a, b, column = spans.a[cell], spans.b[cell], np.arange(len(cell))
    points, sizes = points[:, cell], sizes[:, cell]
    for zoom in range(1, ZOOMS + 1):
        best, step = points[sizes.argmax(axis=0), column], (b - a) / 2**zoom
        points = np.array([best, np.maximum(best - step, a), np.minimum(best + step, b)])
        sizes = np.array([sizes.max(axis=0), *(np.abs(residual.at(side, cell)) for side in points[1:])])
    return float(sizes.max())


def stratify(residual: Residual, power: float, strata: int) -> Residual:
    """The same function, with cells bisected until none seems to hold over 1 / strata of the integral of |r|^power."""
    spans = _Spans.of(residual)
    for _ in range(MAX_BISECTIONS):
        sizes = np.maximum(np.abs(spans.left), np.abs(spans.right))
        masses = (spans.b - spans.a) * (sizes / (sizes.max() or 1.0)) ** power
        is_divisible = np.nextafter(spans.a, spans.b) < spans.b
        heavy = is_divisible & (masses > masses.sum() / strata) & (sizes > residual.rounding)
        if not heavy.any():
            break
        parts = spans.select(~heavy), spans.select(heavy).bisect(residual)
        spans = _Spans(*map(np.concatenate, zip(*parts, strict=True)))
    spans = spans.select(np.argsort(spans.a))
    edges = np.append(spans.a, residual.edges[-1])
    return residual._replace(edges=edges, at=lambda x, cell: residual.at(x, spans.cell[cell]))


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
        gives_up = not remaining or len(signed) > SPANS_PER_CELL * len(residual.edges) + SPARE_SPANS
        settled = signed | straight | gives_up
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
