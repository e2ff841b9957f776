"""V5: state maps that are close have filters that are close (Grigoryeva and Ortega 2018).

Let F_1 and F_2 send one set into itself, let F_1 contract it by r < 1, and let |F_1 - F_2| <= delta on it, for all
inputs. The distance of their states obeys d(t) <= r d(t-1) + delta, so it never exceeds max(d(0), delta / (1 - r)).
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from seqtheory.families.reservoirs.numerics.contraction import operator_norm
from seqtheory.families.reservoirs.numerics.dynamics import Affine, Dynamics, Leaky
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import lengths


class Closeness(NamedTuple):
    """V5's delta and r, and the distance at the start, all in the Euclidean norm of the state."""

    delta: float
    rate: float
    start: float

    @property
    def bound(self) -> float:
        """No input takes the two states further apart than this. Infinite where V5 says nothing."""
        return max(self.start, self.delta / (1 - self.rate)) if self.rate < 1 else math.inf


def closeness(one: Dynamics, other: Dynamics, starts: Array, low: float, high: float) -> Closeness | None:
    """For inputs with entries in [low, high] and initial states `starts` (2, units); None for unlike state maps."""
    size, start = float(lengths(starts).max()), float(lengths(starts[0] - starts[1]))
    if isinstance(one, Leaky) and isinstance(other, Leaky) and one.saturate == other.saturate:
        return Closeness(*_leaky(one, other, size, max(abs(low), abs(high)) * one.U.shape[1] ** 0.5), start)
    if (
        isinstance(one, Affine)
        and isinstance(other, Affine)
        and (type(one), one.degree, one.squash) == (type(other), other.degree, other.squash)
    ):
        alike = np.array_equal(one.centre, other.centre) and np.array_equal(one.gain, other.gain)
        return Closeness(*_affine(one, other, size, low, high), start) if alike else None
    return None


def _leaky(one: Leaky, other: Leaky, size: float, reach: float) -> tuple[float, float]:
    """The common set is a ball that holds the starts and every value of f. `reach` bounds |x|."""
    if one.saturate:
        radius = max(size, math.sqrt(one.units))
    else:
        drives = [(operator_norm(f.W), _times(reach, operator_norm(f.U)) + float(lengths(f.b))) for f in (one, other)]
        radius = _invariant_radius(size, drives)
    moved = _times(radius, operator_norm(one.W - other.W)) + _times(reach, operator_norm(one.U - other.U))
    delta = one.leak * (moved + float(lengths(one.b - other.b))) + _times(2 * radius, abs(one.leak - other.leak))
    return delta, 1 - one.leak + one.leak * operator_norm(one.W)


def _affine(one: Affine, other: Affine, size: float, low: float, high: float) -> tuple[float, float]:
    constants = [f.constants(low, high) for f in (one, other)]
    matrices, vectors = replace(one, P=one.P - other.P, Q=one.Q - other.Q).constants(low, high)
    return _times(_invariant_radius(size, constants), matrices) + vectors, constants[0][0]


def _invariant_radius(size: float, maps: list[tuple[float, float]]) -> float:
    """A radius of at least `size` that every map with |F(h)| <= gain |h| + push keeps."""
    return max(size, *(push / (1 - gain) if gain < 1 else math.inf for gain, push in maps))


def _times(size: float, difference: float) -> float:
    """The product, where a weight that does not differ costs nothing even on an unbounded set."""
    return size * difference if difference else 0.0
