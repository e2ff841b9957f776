"""A filter's outputs on a grid, where each of some pasts meets each of some futures.

A few rare inputs carry most of what a small state misses, and a plain grid has so few of them that the state can be
spent on those alone. So pasts and futures are picked from larger pools, the unusual ones more often, and are weighted
to undo that.
"""

import math
from typing import NamedTuple

import numpy as np

from seqtheory.core.target import Filter
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.sampling import picked
from seqtheory.sequences.black_box import respond

POOL = 12  # Candidates for each past or future. Trying them on short runs then costs half of the grid.
TRIAL_FUTURES, TRIAL_PASTS = 1, 12  # that each candidate meets: enough to show LEVERAGE_RANK directions
TRIAL_STEPS = 8  # of the window: a bank puts most of its weight on the first ones
LEVERAGE_RANK = 10  # A candidate is unusual by its weight in so many leading directions: those of a small state.


class Shape(NamedTuple):
    """The pasts and futures of a grid, and the steps of its window."""

    pasts: int
    futures: int
    steps: int


def outputs(target: Filter, pasts: Array, futures: Array, steps: int) -> Array:
    """The last `steps` outputs after each past and each future: (pasts, futures, outputs, steps)."""
    x = np.empty((len(pasts), len(futures), pasts.shape[1] + futures.shape[1], pasts.shape[2]))
    x[:, :, : pasts.shape[1]] = pasts[:, None]
    x[:, :, pasts.shape[1] :] = futures
    y = respond(target, x.reshape(len(pasts) * len(futures), *x.shape[2:]), steps)
    return np.array(y.mT, float, order="C").reshape(len(pasts), len(futures), -1, steps)


def drawn_table(target: Filter, rng: np.random.Generator, shape: Shape, window: range, gap: int, unit: float) -> Array:
    """The centred outputs at the steps of `window`, over `unit`: (pasts, futures x outputs, shape.steps).

    A window of fewer steps is filled with zeros. The pasts end `gap` steps before it, and all runs share the inputs in
    between. Were the table made of a model's errors, each step's expected sum of squares would be at most its MSE.
    """
    cut, inputs = window.start + 1 - gap, target.signature.inputs
    if cut <= 0:
        return np.zeros((1, 1, shape.steps))
    pasts = target.law.draw(rng, (POOL * shape.pasts, cut, inputs))
    futures = np.array(target.law.draw(rng, (POOL * shape.futures, window.stop, inputs))[:, cut:])
    shared = max(gap - 1, 0)
    futures[:, :shared] = futures[0, :shared]

    def centred(pasts: Array, futures: Array, steps: int, weights: Array | None = None) -> Array:
        table = outputs(target, pasts, futures, steps) / unit
        return table - np.average(table, axis=0, weights=weights)

    steps = min(TRIAL_STEPS, len(window))  # Any scores are valid, so short runs will do.
    recent, early = pasts[:, -math.ceil(shape.steps / 2) :], futures[:, : window.start + steps - cut]
    trial = centred(recent, early[:TRIAL_FUTURES], steps)
    rows, row_weights = picked(_leverages(trial.reshape(len(pasts), -1)), shape.pasts, rng)
    trial = centred(recent[rows[:TRIAL_PASTS]], early, steps)
    scores = _leverages(trial.reshape(len(trial), -1).T).reshape(len(futures), -1).sum(axis=1)
    columns, column_weights = picked(scores, shape.futures, rng)

    table = centred(pasts[rows], futures[columns], len(window), row_weights)
    table *= np.sqrt(np.outer(row_weights, column_weights))[..., None, None]
    return np.pad(table.reshape(len(rows), -1, len(window)), ((0, 0), (0, 0), (0, shape.steps - len(window))))


def _leverages(matrix: Array) -> Array:
    """Each row's squared length in the leading left singular vectors, but for those that are rounding."""
    if len(matrix) < matrix.shape[1]:
        matrix = np.linalg.qr(matrix.T, mode="r").T
    squares, directions = np.linalg.eigh(matrix.T @ matrix)
    # A squared singular value is known to 1e-16 of the largest. Above this it has the digits that verify needs.
    leading = np.flatnonzero(squares > 1e-7 * squares[-1])[-LEVERAGE_RANK:]
    return ((matrix @ directions[:, leading]) ** 2 / squares[leading]).sum(axis=1)
