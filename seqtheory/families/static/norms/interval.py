"""The error of a model on an interval: exact or enclosed where enough is known, and otherwise sampled in strata."""

import math

import numpy as np

from seqtheory.core.function import Function, cube_of
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement
from seqtheory.core.problem import Details
from seqtheory.families.static.approximant import HasCurvature, HasPieces
from seqtheory.families.static.norms.sampled import power_mean, weight_count
from seqtheory.families.static.numerics.knots import bulge
from seqtheory.families.static.numerics.pieces import EPS, Pieces
from seqtheory.families.static.numerics.residual import Gap, Residual, enclose_supremum, polynomial_l1, polynomial_l2
from seqtheory.numerics.arrays import Array

CELLS = 2048
REPLICATES = 16
MAX_EVALUATIONS = 2**24
ENCLOSURE_EVALUATIONS = 2**20
"""Spent on narrowing an enclosure that cannot be expected to close."""

MAX_OPERATIONS = 2**28


def interval_error(target: Function, model: Model, power: float, rng: np.random.Generator) -> Measurement | None:
    """The L^power error; None if the model is neither smooth nor has pieces that can be listed."""
    architecture, interval = model.architecture, cube_of(target)
    if isinstance(architecture, HasPieces) and (pieces := architecture.pieces(model.weights, interval)):
        return _piecewise_error(target, pieces, power, rng)
    if isinstance(architecture, HasCurvature):
        return _smooth_error(target, model, architecture.curvature(model.weights, interval), power, rng)
    return None


def _piecewise_error(target: Function, pieces: Pieces, power: float, rng: np.random.Generator) -> Measurement:
    breaks, gap = target.breaks, _chord_gap(target)
    degree = None if breaks is None else target.degree
    edges = _with_breaks(target, pieces.edges if degree is not None else np.union1d(pieces.edges, _even_edges(target)))
    piece, size = pieces.containing(edges[:-1]), np.abs(target.at(np.union1d(edges, _even_edges(target)))).max()
    rounding = 4 * EPS * (size + np.abs([pieces.left, pieces.right]).max())
    residual = Residual(edges, lambda x, cell: target.at(x) - pieces(x, piece[cell]), rounding)
    floor = rounding + pieces.rounding()
    details: Details = {"pieces": pieces.number()}
    if gap and power == math.inf:
        evaluations = ENCLOSURE_EVALUATIONS + 8 * len(edges) if breaks is None else MAX_EVALUATIONS
        low, high, closed = enclose_supremum(residual, gap, evaluations)
        if closed and breaks is not None:
            return Measurement(low, "exact", floor, details=details)
        return Measurement(high, "enclosed", floor + high - low, low=low, details=details)
    if gap and degree is not None:
        degree = max(degree, 1)
        error = polynomial_l2(residual, degree) if power == 2 else polynomial_l1(residual, gap, degree)
        return Measurement(error, "exact", floor, details=details)
    return _stratified(residual, power, rng, floor, details)


def _smooth_error(
    target: Function, model: Model, curvature: float, power: float, rng: np.random.Generator
) -> Measurement:
    edges, gap, cost = _even_edges(target), _chord_gap(target), weight_count(model)
    rounding = 16 * EPS * np.abs(target.at(edges)).max() * math.sqrt(cost)
    residual = Residual(edges, lambda x, _: target.at(x) - model.predict(x[:, None])[:, 0], rounding)
    if not (gap and power == math.inf):
        return _stratified(residual, power, rng, rounding, {})

    def both_gaps(a: Array, b: Array) -> tuple[Array, Array]:
        (below, above), own = gap(a, b), curvature * ((b - a) / cube_of(target).side) ** 2 / 8
        return below + own, above + own

    residual = residual._replace(edges=_with_breaks(target, edges))
    low, high, _ = enclose_supremum(residual, both_gaps, min(4 * ENCLOSURE_EVALUATIONS, MAX_OPERATIONS // cost))
    return Measurement(high, "enclosed", rounding + high - low, low=low)


def _chord_gap(target: Function) -> Gap | None:
    """How far the target strays from its chords between breaks, by the best of its promises; None without any.

    A convex or concave function strays to one side, by at most twice what it does at the middle.
    """
    hoelder, curvature, has_breaks = target.hoelder, target.derivative_bound(2), target.breaks is not None

    def by_shape(a: Array, b: Array) -> tuple[Array, Array]:
        gap = np.zeros_like(a) if target.degree in (0, 1) else 2 * bulge(target.at, a, b)
        return np.maximum(-gap, 0.0), np.maximum(gap, 0.0)

    def by_regularity(a: Array, b: Array) -> tuple[Array, Array]:
        gap = curvature * (b - a) ** 2 / 8 if math.isfinite(curvature) else np.full_like(a, np.inf)
        if hoelder:
            gap = np.minimum(gap, hoelder.constant * ((b - a) / 2) ** hoelder.exponent)
        return gap, gap

    return by_shape if has_breaks else by_regularity if hoelder or math.isfinite(curvature) else None


def _stratified(
    residual: Residual, power: float, rng: np.random.Generator, floor: float, details: Details
) -> Measurement:
    """Independent replicates, each of one uniform point in every cell. A maximum also looks at the cells' ends."""
    a, lengths = residual.edges[:-1], np.diff(residual.edges)
    cell = np.arange(len(a))
    sizes = (np.abs(residual.at(a + lengths * rng.random(len(a)), cell)) for _ in range(REPLICATES))
    if power == math.inf:
        ends = (np.abs(residual.at(x, cell)) for x in (a, residual.edges[1:]))
        largest = max(size.max() for group in (sizes, ends) for size in group)
        return Measurement(float(largest), "sampled", floor, from_below=True, details=details)
    error, se = power_mean(np.array([power_mean(size, power, lengths)[0] for size in sizes]), power)
    return Measurement(error, "sampled", floor, se=se, details=details)


def _even_edges(target: Function) -> Array:
    interval = cube_of(target)
    return np.linspace(interval.low, interval.high, CELLS + 1)


def _with_breaks(target: Function, edges: Array) -> Array:
    breaks = target.breaks
    return edges if breaks is None else np.union1d(edges, breaks)
