"""Where to put the steps or the knots of a piecewise approximation on an interval."""

from collections.abc import Callable

import numpy as np

from seqtheory.families.static.numerics.pieces import EPS
from seqtheory.families.static.numerics.residual import Curve
from seqtheory.numerics.arrays import Array

CELLS_PER_PIECE = 4  # of the mesh on which the pieces are shared out
MIN_CELLS = 4096  # so that a few pieces are still placed from a fine view of the function
REFINEMENTS = 40  # halvings: more than take such a cell down to FINEST
FINEST = 1024 * EPS  # share of the interval; on a shorter cell, a slope has fewer than three digits
MAX_GROWTH = 16  # of a mesh under refinement: on noise, every cell would always ask for more

Mass = Callable[[Array, Array], Array]
"""How many pieces each interval [a, b] deserves, up to one factor."""


def bulge(f: Curve, a: Array, b: Array) -> Array:
    """How far f lies above its chord, at the middle of each [a, b]."""
    return f((a + b) / 2) - (f(a) + f(b)) / 2


def even_variation_steps(f: Curve, breaks: Array, count: int) -> tuple[Array, Array]:
    """Edges (count + 1,) of cells that share f's total variation equally, and the middle of f's range on each.

    Between `breaks` the variation is read off a mesh, which is exact if f is monotone there.
    """
    mesh = _mesh(lambda a, b: np.abs(f(b) - f(a)), breaks, count, FINEST)
    values = f(mesh)
    variation = np.append(0.0, np.cumsum(np.abs(np.diff(values)), dtype=np.longdouble))
    goals = variation[-1] * np.arange(1, count) / count
    cell = np.searchsorted(variation[1:-1], goals)
    a, b, start, rest = mesh[cell], mesh[cell + 1], values[cell], (goals - variation[cell]).astype(np.float64)
    b = _first_float(lambda x: np.abs(f(x) - start) >= rest, a, b)
    edges = np.concatenate([mesh[:1], b, mesh[-1:]])
    merged, starts = np.insert(values, cell + 1, f(b)), np.append(0, cell + np.arange(1, count))
    ends = f(edges[1:])
    least, most = (extreme(extreme.reduceat(merged, starts), ends) for extreme in (np.minimum, np.maximum))
    return edges, (least + most) / 2


def even_error_knots(f: Curve, breaks: Array, count: int, power: float) -> Array:
    """The knots of at most `count` straight pieces that share the error of interpolation in L^power equally.

    A cell of length h on which f bulges by g deserves (g h^(1/power))^(1 / (2 + 1/power)) pieces. Each of the `breaks`
    at which f has a corner gets a knot, if there are enough. Knots keep some distance: a piece adds g h^(1/power) to
    the error, and its slope adds the rounding EPS g / h everywhere to its right.
    """
    scale = np.abs(f(np.union1d(breaks, np.linspace(breaks[0], breaks[-1], MIN_CELLS)))).max() or 1.0

    def mass(a: Array, b: Array) -> Array:
        gap = np.maximum(np.abs(bulge(f, a, b)) / scale, EPS * ((b - a) / (breaks[-1] - breaks[0])) ** 2)
        return (gap * (b - a) ** (1 / power)) ** (1 / (2 + 1 / power))

    mesh = _mesh(mass, breaks, count, max(FINEST, EPS ** (1 / (1 + 1 / power))))
    cumulative = np.append(0.0, np.cumsum(mass(mesh[:-1], mesh[1:])))
    corners = _corners(f, breaks, scale)
    anchors = corners if len(corners) <= count + 1 else breaks[[0, -1]]
    at_anchors = np.interp(anchors, mesh, cumulative)
    numbers = np.arange(len(anchors)) + np.round(at_anchors / at_anchors[-1] * (count + 1 - len(anchors)))
    knots = np.interp(np.interp(np.arange(count + 1), numbers, at_anchors), cumulative, mesh)
    knots[numbers.astype(int)] = anchors
    return np.unique(knots)


def _first_float(holds: Curve, a: Array, b: Array) -> Array:
    """The point of each (a, b] from which on something holds. It halves the floats between, which crowd near 0."""
    low, high = (np.sign(x).astype(np.int64) * np.abs(x).view(np.int64) for x in (a, b))

    def float_of(rank: Array) -> Array:
        return np.copysign(np.abs(rank).view(np.float64), rank)

    while (high > low + 1).any():
        middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
        reached = holds(float_of(middle))
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return float_of(high)


def _corners(f: Curve, breaks: Array, scale: float) -> Array:
    """The ends, and the breaks around which the bulge shrinks more slowly than the square of the distance."""
    inner, lengths = breaks[1:-1], np.diff(breaks)
    reach = np.minimum(lengths[:-1], lengths[1:]) / 64  # So near that a smooth function is a parabola.
    wide, narrow = (np.abs(bulge(f, inner - h, inner + h)) for h in (reach, reach / 4))
    is_corner = narrow > wide / 8 + 16 * EPS * scale  # A corner's bulge shrinks by 4, and a parabola's by 16.
    return breaks[np.r_[True, is_corner, True]]


def _mesh(mass: Mass, breaks: Array, count: int, finest: float) -> Array:
    """Points, with the breaks among them, so close that each cell deserves a fraction of one of `count` pieces, or
    is the share `finest` of the interval."""
    cells, side = max(MIN_CELLS, CELLS_PER_PIECE * count), breaks[-1] - breaks[0]
    mesh = np.union1d(breaks, np.linspace(breaks[0], breaks[-1], cells + 1))
    a, b = mesh[:-1], mesh[1:]
    masses, added = mass(a, b), [mesh]
    enough = 2 * masses.sum() / cells
    for _ in range(REFINEMENTS):
        heavy = (masses > enough) & (b - a > finest * side)
        if not heavy.any() or sum(map(len, added)) + heavy.sum() > MAX_GROWTH * len(mesh):
            break
        added.append(middle := (a[heavy] + b[heavy]) / 2)
        a, b = np.append(a[heavy], middle), np.append(middle, b[heavy])
        masses = mass(a, b)
    return np.unique(np.concatenate(added))
