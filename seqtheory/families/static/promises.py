"""Spot checks of what a static function declares. They can refute a promise, and never prove one."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from seqtheory.families.static.numerics.pieces import EPS
from seqtheory.families.static.regions import Cube
from seqtheory.numerics.arrays import Array

if TYPE_CHECKING:
    from seqtheory.core.function import Function

MAX_ORDER = 16
"""No bound reads a derivative of higher order."""

STEPS = 1000
STRIDES = (1, 8, 60, 500)
AXES = 4
CELLS = 64
STEPS_PER_CELL = 72
TOLERANCE = 1e-6


def broken_promises(target: "Function") -> Iterator[str]:
    """What is wrong with the function's period, breaks, degree and constants of regularity."""
    region, interval, breaks = target.region, target.interval, target.breaks
    if target.periodic and not (interval and math.isclose(interval.side, 2 * math.pi, rel_tol=1e-15)):
        yield "it is periodic, so its region must be an interval of length 2 pi"
    elif breaks is not None and not _spans(breaks, interval):
        yield "breaks must be an array that rises from one end of an interval to the other"
    elif isinstance(region, Cube):
        lines = _along_axes(target, region)
        steepest = np.abs(np.diff(lines)).max() * STEPS * (max(-region.low, region.high) / region.side)
        size = max(np.abs(lines).max(), np.abs(target.at(region.draw(np.random.default_rng(0), CELLS))).max())
        noise = TOLERANCE * size + 16 * EPS * steepest
        lines = np.tile(lines[:, :-1], 2) if target.periodic else lines
        yield from _broken_constants(target, lines, region.side / STEPS, noise)
        if breaks is not None:
            yield from _broken_shapes(target, breaks, noise)


def _spans(breaks: Array, interval: Cube | None) -> bool:
    if not (interval and isinstance(breaks, np.ndarray) and breaks.ndim == 1 and len(breaks) >= 2):
        return False
    return bool((breaks[0], breaks[-1]) == (interval.low, interval.high) and (np.diff(breaks) > 0).all())


def _along_axes(target: "Function", cube: Cube) -> Array:
    """The values on even grids along the first axes, through one point: (axes, STEPS + 1)."""
    point, grid = cube.draw(np.random.default_rng(0), 1), np.linspace(cube.low, cube.high, STEPS + 1)
    axes = np.eye(min(AXES, cube.inputs), cube.inputs, dtype=bool)
    return np.array([target.at(np.where(axis, grid[:, None], point)) for axis in axes])


def _broken_constants(target: "Function", lines: Array, step: float, noise: float) -> Iterator[str]:
    """A difference of order k at the spacing h is at most h^k times the k-th derivative."""
    orders = range(1, (MAX_ORDER if target.periodic else 2) + 1)
    claims = [(f"derivative_bound({order})", target.derivative_bound(order), order, float(order)) for order in orders]
    if target.interval and (hoelder := target.hoelder) is not None:
        if hasattr(hoelder, "exponent") and 0 < hoelder.exponent <= 1:
            claims.append(("the constant of hoelder", hoelder.constant, 1, hoelder.exponent))
        else:
            yield f"hoelder must be Hoelder(constant, exponent) with 0 < exponent <= 1, not {hoelder}"
    for name, constant, order, power in claims:
        least = 0.0
        for stride in STRIDES:
            difference = np.abs(np.diff(lines[:, ::stride], order)).max(initial=0.0) - 2**order * noise
            if difference > 0:
                with np.errstate(over="ignore"):
                    least = max(least, np.exp(math.log(difference) - power * math.log(stride * step)))
        if not constant >= least:
            yield f"{name} is {constant:.6g}, but the function's values need at least {least:.6g}"


def _broken_shapes(target: "Function", breaks: Array, noise: float) -> Iterator[str]:
    cells = np.arange(0, len(breaks) - 1, len(breaks) // CELLS + 1)
    x = np.linspace(breaks[cells], breaks[cells + 1], STEPS_PER_CELL + 1, axis=1)
    values, degree = target.at(x.ravel()).reshape(x.shape), target.degree
    noise = max(noise, TOLERANCE * np.abs(values).max())
    for stride in (1, 6, 24):
        first, second = (np.diff(values[:, ::stride], order) for order in (1, 2))
        faults = {
            name: np.minimum(differences.max(axis=1), -differences.min(axis=1)) > 4 * noise
            for name, differences in (("monotone", first), ("convex or concave", second))
        }
        if degree is not None:
            highest = np.abs(np.diff(values[:, ::stride], degree + 1)).max(axis=1, initial=0.0)
            faults[f"of degree {degree}"] = highest > 2.0 ** (degree + 1) * noise
        for name, fault in faults.items():
            if fault.any():
                a, b = x[fault.argmax(), [0, -1]]
                yield f"between the breaks {a:.6g} and {b:.6g} it is not {name}"
