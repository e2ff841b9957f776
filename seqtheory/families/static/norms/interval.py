"""The error of a model on an interval: exact or enclosed where enough is known, and otherwise sampled in strata."""

import math
from dataclasses import replace

import numpy as np

from seqtheory.core.function import Function, cube_of
from seqtheory.core.model import Model
from seqtheory.core.norm import Measurement
from seqtheory.core.problem import Details
from seqtheory.families.static.approximant import HasModulus, HasPieces
from seqtheory.families.static.numerics import residual as residuals
from seqtheory.families.static.numerics.knots import bulge
from seqtheory.families.static.numerics.pieces import EPS, Pieces
from seqtheory.families.static.numerics.residual import LEBESGUE, NODES, Gap, Residual
from seqtheory.families.static.promises import MAX_ORDER
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.estimates import power_mean

CELLS = 2048  # equal ones, so that a rough target is seen under a coarse model too
REPLICATES = 16  # of a stratified sample; their spread gives the standard error to about a fifth
SMOOTH_CELLS = (256, 2**16)  # fewest and most under a smooth model; a series of width 1,024 needs about 4,096
MAX_EVALUATIONS = 2**24  # for an enclosure that can be expected to close: seconds
EVALUATIONS = 2**20  # for any other: a fraction of a second
MAX_OPERATIONS = 2**29  # evaluations times the weights of a smooth model: about a second
WIDEST = 1e-3  # relative; the top of a wider enclosure says more of the promises than of the error


def interval_error(target: Function, model: Model, power: float, rng: np.random.Generator) -> Measurement | None:
    """The L^power error; None if the model is neither smooth nor has pieces that can be listed."""
    architecture = model.architecture
    if isinstance(architecture, HasPieces) and (pieces := architecture.pieces(model.weights, cube_of(target))):
        measurement = _piecewise_error(target, pieces, power, rng)
        return replace(measurement, details={"pieces": pieces.number(), **measurement.details})
    return _smooth_error(target, model, power, rng) if isinstance(architecture, HasModulus) else None


def _piecewise_error(target: Function, pieces: Pieces, power: float, rng: np.random.Generator) -> Measurement:
    breaks, gap = target.breaks, _chord_gap(target)
    degree = None if breaks is None else target.degree
    mesh = _mesh(target, pieces.edges)
    edges = mesh if breaks is None or degree is None else np.union1d(pieces.edges, breaks)
    piece = pieces.containing(edges[:-1])
    rounding = 4 * EPS * (np.abs(target.at(mesh)).max() + np.abs([pieces.left, pieces.right]).max())
    residual = Residual(edges, lambda x, cell: target.at(x) - pieces(x, piece[cell]), rounding)
    floor = rounding + pieces.rounding()
    if power == math.inf:
        evaluations = EVALUATIONS + 8 * len(edges) if breaks is None else MAX_EVALUATIONS
        return _supremum(residual, gap, evaluations, floor, rng, can_be_exact=breaks is not None)
    if gap is None or degree is None:
        return _stratified(residual, power, floor, rng)
    if power == 2:
        return Measurement(residuals.polynomial_l2(residual, max(degree, 1)), "exact", floor)
    return Measurement(residuals.polynomial_l1(residual, gap, max(degree, 1)), "exact", floor)


def _smooth_error(target: Function, model: Model, power: float, rng: np.random.Generator) -> Measurement:
    """The residual strays from its chords by no more than the target and the model do, nor than its interpolant."""

    def output(x: Array) -> Array:
        return model.predict(x[:, None])[:, 0]

    is_curved_spline = power == math.inf and target.breaks is not None and target.degree in range(2, NODES)
    cells, remainder, size = _smooth_cells(target, model, is_curved_spline)
    edges, cost = _mesh(target, cells), model.architecture.count(model.budget, model.weights)
    rounding = 16 * model.epsilon * max(size, np.abs(target.at(edges)).max() * math.sqrt(cost))
    residual = Residual(edges, lambda x, _: target.at(x) - output(x), rounding)
    if power != math.inf:
        return _stratified(residual, power, rounding, rng)
    evaluations = min(4 * EVALUATIONS, MAX_OPERATIONS // cost)
    if (of_target := _chord_gap(target)) is None:
        return _supremum(residual, None, evaluations, rounding, rng)
    of_model = residuals.interpolation_gap(output, cells, remainder)
    remainder = remainder + (0.0 if is_curved_spline else _remainder(target, np.diff(cells)))
    of_both = residuals.interpolation_gap(lambda x: target.at(x) - output(x), cells, remainder)

    def gap(a: Array, b: Array) -> Array:
        return np.minimum(of_target(a, b) + of_model(a, b), of_both(a, b))

    return _supremum(residual, gap, evaluations, rounding, rng)


def _smooth_cells(target: Function, model: Model, keeps_breaks: bool) -> tuple[Array, Array, float]:
    """Edges of cells on which the model is its interpolant up to rounding, that remainder, and the size of its terms.

    With M its modulus within 4h of a cell of length h, Cauchy's estimate gives a remainder of at most 2 M / 16^NODES.
    """
    assert isinstance(model.architecture, HasModulus)
    interval, (fewest, most) = cube_of(target), SMOOTH_CELLS
    edges = np.array(target.breaks if keeps_breaks else [interval.low, interval.high], dtype=np.float64)
    size = model.architecture.modulus(model.weights, edges[:1], edges[-1:], np.zeros(1)).item()
    while True:
        a, b, reach = edges[:-1], edges[1:], 4 * np.diff(edges)
        with np.errstate(over="ignore", invalid="ignore"):
            remainder = 2 * model.architecture.modulus(model.weights, a - reach, b + reach, reach) / 16.0**NODES
        is_long = (remainder > EPS * size) | (b - a > 1.5 * interval.side / fewest)
        finer = np.union1d(edges, ((a + b) / 2)[is_long])
        if not len(edges) < len(finer) <= most + 1:
            return edges, np.where(np.isnan(remainder), np.inf, remainder), size
        edges = finer


def _remainder(target: Function, lengths: Array) -> Array:
    """How far the target may lie from its interpolant on a cell of length h, by the best of its derivative bounds D_k.

    Some polynomial of degree below k is within 2 D_k (h/4)^k / k! of it, and the interpolant is nearly as good.
    """
    orders = range(1, MAX_ORDER + 1)
    with np.errstate(over="ignore"):
        best = [(target.derivative_bound(k) ** (1 / k) * lengths / 4) ** k / math.factorial(k) for k in orders]
    return 2 * (1 + LEBESGUE) * np.min(best, axis=0)


def _chord_gap(target: Function) -> Gap | None:
    """How far the target strays from its chords between breaks, by the best of its promises; None without any.

    A convex or concave function strays to one side, by at most twice what it does at the middle.
    """
    hoelder, curvature, has_breaks = target.hoelder, target.derivative_bound(2), target.breaks is not None

    def by_shape(a: Array, b: Array) -> Array:
        gap = np.zeros_like(a) if target.degree in (0, 1) else 2 * bulge(target.at, a, b)
        return np.maximum([-gap, gap], 0.0)

    def by_regularity(a: Array, b: Array) -> Array:
        gap = curvature * (b - a) ** 2 / 8 if math.isfinite(curvature) else np.full_like(a, np.inf)
        if hoelder:
            gap = np.minimum(gap, hoelder.constant * ((b - a) / 2) ** hoelder.exponent)
        return np.array([gap, gap])

    return by_shape if has_breaks else by_regularity if hoelder or math.isfinite(curvature) else None


def _supremum(
    residual: Residual, gap: Gap | None, effort: int, floor: float, rng: np.random.Generator, can_be_exact: bool = False
) -> Measurement:
    """A narrow enclosure, in `effort` evaluations; failing that, the largest error found, and any proven ceiling."""
    low, high, closed = residuals.enclose_supremum(residual, gap, effort) if gap else (0.0, math.inf, False)
    if closed and can_be_exact:
        return Measurement(low, "exact", floor)
    if high > low * (1 + WIDEST) + floor:
        low = max(low, residuals.search_supremum(residual, rng, min(CELLS, 1 + effort // (2 * residuals.ZOOMS))))
    if high > low * (1 + WIDEST) + floor:
        details: Details = {"error_high": high} if high < math.inf else {}
        return Measurement(low, "sampled", floor, from_below=True, details=details)
    return Measurement(max(low, high), "enclosed", floor + max(high - low, 0.0), low=low)


def _stratified(residual: Residual, power: float, floor: float, rng: np.random.Generator) -> Measurement:
    """Independent replicates, each of one uniform point in every cell. No cell holds much of the error."""
    residual = residuals.stratify(residual, power, CELLS // 2)
    lengths = np.diff(residual.edges)
    cell, means = np.arange(len(lengths)), []
    for _ in range(REPLICATES):
        sizes = np.abs(residual.at(residual.edges[:-1] + lengths * rng.random(len(cell)), cell))
        scale = sizes.max() or 1.0
        means.append([scale * np.average((sizes / scale) ** power, weights=lengths) ** (1 / power)])
    error, se = power_mean(np.array(means), power)
    return Measurement(error, "sampled", floor, se=se)


def _mesh(target: Function, edges: Array) -> Array:
    """The given edges, those of CELLS equal cells, and the target's breaks."""
    edges = np.union1d(edges, np.linspace(edges[0], edges[-1], CELLS + 1))
    return edges if target.breaks is None else np.union1d(edges, target.breaks)
