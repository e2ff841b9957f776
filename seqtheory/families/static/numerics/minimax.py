"""The best approximation in the sup norm from a Haar system, by Remez's exchange."""

from typing import NamedTuple

import numpy as np

from seqtheory.families.static.numerics.bases import Basis
from seqtheory.families.static.numerics.pieces import EPS
from seqtheory.families.static.numerics.residual import Curve
from seqtheory.numerics.arrays import Array

POINTS_PER_FUNCTION = 12  # of the grid, and so on each half wave of the error
MIN_POINTS = 2048  # so that a narrow fit still sees a rough target
MAX_CORNERS = 2**13  # added to the grid; each is a row of the basis's matrix
MAX_EXCHANGES = 40  # convergence is quadratic, so only a start that is far off needs many
EXPLOSION = 10  # an error so many times the best so far means that the exchange has broken down
RESTARTS = 4  # each costs a linear programme, and adds the peaks that the last one missed
MAX_NEWTON_STEPS = 60  # of that programme; each aims to cut the duality gap eightfold
ZOOMS = 5  # with ZOOM_POINTS, they place a peak to 8^-5 of the grid's spacing, so its height to about TOLERANCE
ZOOM_POINTS = 9
TOLERANCE = 1e-9  # relative spread of the peaks at which the exchange stops
ACCEPTED_GAP = 1e-4  # relative spread that is not worth a restart


class Fit(NamedTuple):
    """A combination of the basis, and points at which its error alternates in sign."""

    coefficients: Array
    reference: Array


class _Attempt(NamedTuple):
    """A fit, where its error peaks, the largest size of that error, and its least size on the reference."""

    fit: Fit
    peaks: Array
    largest: float
    level: float


def minimax(f: Curve, basis: Basis, width: int, corners: Array | None) -> Fit:
    """The fit of least largest error. `corners` are points where f may not be smooth.

    The first reference comes from the least-squares error, which changes sign often enough even where symmetry
    would make the usual start degenerate. If f oscillates faster than the basis, the tallest peaks cluster and the
    exchange breaks down. It then starts again from the best fit on the grid and on all peaks seen so far.
    """
    grid = basis.grid(max(MIN_POINTS, POINTS_PER_FUNCTION * basis.size(width)))
    if corners is not None:
        corners = corners[:-1] if basis.periodic else corners
        grid = np.union1d(grid, corners[:: len(corners) // MAX_CORNERS | 1])  # An odd stride keeps crests and troughs.
    matrix, values = basis.matrix(grid, width), f(grid)
    noise = 8 * EPS * np.abs(values).max()
    start = np.linalg.solve(matrix.T @ matrix, matrix.T @ values)
    best = last = _exchange(f, basis, width, grid, matrix, start)
    for _ in range(RESTARTS):
        if best.largest <= best.level * (1 + ACCEPTED_GAP) + 1024 * noise:
            break
        grid = np.union1d(grid, last.peaks)
        matrix = basis.matrix(grid, width)
        start = start + _best_on_points(matrix, f(grid) - matrix @ start)
        last = _exchange(f, basis, width, grid, matrix, start)
        best = min(best, last, key=lambda attempt: attempt.largest)
    return best.fit


def _exchange(f: Curve, basis: Basis, width: int, grid: Array, matrix: Array, start: Array) -> _Attempt:
    """Move every point of the reference to a peak of the error, until the peaks are level or the error explodes."""
    size, values, fit = len(start), f(grid), Fit(start, np.empty(0))
    noise, signs = 8 * EPS * np.abs(values).max(), (-1.0) ** np.arange(size + 1)
    best = _Attempt(fit, grid, np.inf, 0.0)

    def error(x: Array) -> Array:
        return f(x) - basis.evaluate(fit.coefficients, x)

    for _ in range(MAX_EXCHANGES):
        points = np.concatenate([grid, np.setdiff1d(fit.reference, grid)])
        errors = np.concatenate([values - matrix @ fit.coefficients, error(points[len(grid) :])])
        order = np.argsort(points)
        peaks, heights = _peaks(error, points[order], errors[order])
        kept = _tallest_alternating(heights, size + 1)
        reference, level = peaks[kept], heights[kept].min() * (len(peaks) > size)
        if heights.max() < best.largest:
            best = _Attempt(Fit(fit.coefficients, reference), peaks, heights.max(), level)
        if not level or best.largest <= level * (1 + TOLERANCE) + noise or heights.max() > EXPLOSION * best.largest:
            break
        try:
            solution = np.linalg.solve(np.column_stack([basis.matrix(reference, width), signs]), f(reference))
        except np.linalg.LinAlgError:
            break
        fit = Fit(solution[:-1], reference)
    return best


def _best_on_points(matrix: Array, values: Array) -> Array:
    """The c of least t = max |values - matrix c|, by a primal-dual interior point method.

    The slacks t -+ (values - matrix c), and their prices, are the two rows of an array.
    """
    scale, signs = np.abs(values).max(), np.array([[1.0], [-1.0]])
    slacks, prices = 2 - signs * values / scale, np.full((2, len(values)), 0.5 / len(values))
    coefficients = np.zeros(matrix.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        if (gap := np.vdot(slacks, prices)) < ACCEPTED_GAP / 64:
            break
        weights, goals = prices / slacks, gap / (8 * slacks.size) / slacks
        weighted, border = matrix * np.sqrt(weights.sum(axis=0))[:, None], (weights[0] - weights[1]) @ matrix
        hessian = np.block([[weighted.T @ weighted, border[:, None]], [border, weights.sum()]])
        step = np.linalg.solve(hessian, np.append((goals[0] - goals[1]) @ matrix, goals.sum() - 1))
        slack_step = step[-1] + signs * (matrix @ step[:-1])
        price_step = goals - prices - weights * slack_step
        # Each goes at most 95% of the way to the boundary.
        primal, dual = (0.95 / max(0.95, -ratios.min()) for ratios in (slack_step / slacks, price_step / prices))
        coefficients += primal * step[:-1]
        slacks, prices = slacks + primal * slack_step, prices + dual * price_step
    return scale * coefficients


def alternation_level(f: Curve, basis: Basis, fit: Fit) -> float:
    """The least size of the fit's error on its reference, less rounding; 0 unless the signs alternate there.

    With more points than basis functions, no combination has a smaller sup error (de la Vallee Poussin).
    """
    coefficients, reference = fit
    if len(reference) <= len(coefficients) or (np.diff(reference) <= 0).any():
        return 0.0
    values = f(reference)
    errors = (values - basis.evaluate(coefficients, reference)) * (-1.0) ** np.arange(len(reference))
    rounding = 16 * EPS * (np.abs(values).max() + len(coefficients) * np.abs(coefficients).sum())
    return float(max(0.0, errors.min() - rounding, -errors.max() - rounding))


def _peaks(error: Curve, points: Array, errors: Array) -> tuple[Array, Array]:
    """The position and size of the largest error in each run of one sign, sharpened between the grid's points."""
    positive = errors > 0
    starts = np.flatnonzero(np.diff(positive, prepend=not positive[0]))
    run = np.searchsorted(starts, np.arange(len(points)), side="right")
    top = np.lexsort((-np.abs(errors), run))[starts]
    signs, rows = np.where(positive[top], 1.0, -1.0)[:, None], np.arange(len(top))
    peaks = points[top]
    low, high = points[np.maximum(top - 1, 0)], points[np.minimum(top + 1, len(points) - 1)]
    for _ in range(ZOOMS):
        trials = np.hstack([np.linspace(low, peaks, ZOOM_POINTS)[:-1].T, np.linspace(peaks, high, ZOOM_POINTS).T])
        heights = signs * error(trials.ravel()).reshape(trials.shape)
        pick = heights.argmax(axis=1)
        peaks, step = trials[rows, pick], np.maximum(peaks - low, high - peaks) / (ZOOM_POINTS - 1)
        low, high = np.maximum(low, peaks - step), np.minimum(high, peaks + step)
    return peaks, heights[rows, pick]


def _tallest_alternating(heights: Array, count: int) -> Array:
    """The indices of `count` peaks that still alternate: the lowest go, from an end or in adjacent pairs."""
    kept = np.arange(len(heights))
    while len(kept) > count:
        left = heights[kept]
        lowest, last = int(left.argmin()), len(kept) - 1
        if lowest in (0, last) or last == count:
            kept = kept[1:] if left[0] < left[last] else kept[:-1]
        else:
            kept = np.delete(kept, [lowest, lowest - 1 if left[lowest - 1] < left[lowest + 1] else lowest + 1])
    return kept
