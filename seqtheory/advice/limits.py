"""What a linear model's error is made of: memory, nonlinearity, drift or noise.

Each cause has its regressors. Its share is the part of the linear residual's variance that they remove from rows
they were not fitted on; what no cause removes is noise.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from seqtheory.core.target import Segment
from seqtheory.families.recordings.splits import thinned
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.convolution import convolve
from seqtheory.numerics.least_squares import RidgePath
from seqtheory.numerics.tall import triangular_factor

Limit = Literal["memory", "nonlinearity", "drift", "noise"]

ROWS = 2**15  # Enough to give a share to about a percent.
BLOCKS, FOLDS = 20, 5  # Long blocks keep correlated noise out of the fit; interleaved, each fold spans the record.
KNOTS = 5  # Of the piecewise linear trend: a piece spans five blocks, so a held-out block is interpolated.
RIDGES = np.array([1e-6, 1e-3, 1e-1])  # For regressors of variance 1: from hardly any to heavy.
INTERCEPT = 1e3  # The constant regressor is so large that no ridge shrinks its weight.
STRONGEST_INPUTS = 4  # Each further input would add 36 regressors.
DECISIVE_SHARE = 0.3  # Removing less would lower the RMSE by under a sixth.
EXACT = 1e-8  # A residual variance below this, of an output of variance 1, is rounding.
SHORT, LONG = 3, 15  # The time constants of the running means, in rows.
SLOW = (0.25, 0.5, 1, 2, 4, 16)  # Those of the regressors for long memory, in windows.


def limiting(shares: dict[Limit, float]) -> Limit:
    """The cause with the largest share, if that is worth removing; else noise."""
    cause = max((cause for cause in shares if cause != "noise"), key=shares.__getitem__)
    return cause if shares[cause] >= DECISIVE_SHARE else "noise"


def error_shares(segments: Sequence[Segment], taps: Array, long_memory: bool) -> dict[Limit, float]:
    """The shares over all outputs. Under `long_memory`, a slow trend counts as an echo of the past, not as drift."""
    pieces = thinned(segments, ROWS)
    removed: dict[Limit, float] = {"memory": 0.0, "nonlinearity": 0.0, "drift": 0.0, "noise": 0.0}
    for j in range(taps.shape[1]):
        rows = [_regressors(piece, taps[:, j]) for piece in pieces]
        y = np.concatenate([piece.y[piece.start :, j] for piece in pieces])
        known, nonlinear, slow = (np.concatenate(part) for part in zip(*rows, strict=True))
        time = np.linspace(0, KNOTS - 1, len(y))[:, None]
        trend = np.maximum(1 - np.abs(time - np.arange(KNOTS)), 0)
        causes: dict[Limit, Array] = {"nonlinearity": nonlinear}
        causes |= {"memory": np.hstack([slow, trend])} if long_memory else {"drift": trend}
        left = _held_out_error(known, y)
        while causes and left > EXACT:
            errors = {cause: _held_out_error(np.hstack([known, more]), y) for cause, more in causes.items()}
            cause = min(errors, key=errors.__getitem__)
            if errors[cause] >= left:
                break
            removed[cause] += left - errors[cause]
            known, left = np.hstack([known, causes.pop(cause)]), errors[cause]
        removed["noise"] += max(left, EXACT)
    return {cause: float(part / sum(removed.values())) for cause, part in removed.items()}


def _regressors(segment: Segment, taps: Array) -> tuple[Array, Array, Array]:
    """Linear, nonlinear and slow regressors on a segment's scored rows, for one output's taps (lags, inputs).

    The nonlinear ones are squares, cubes and products of the inputs, their running means and the linear prediction,
    as they are and through the kernel: the first terms of a Hammerstein, a Wiener and a feedback system.
    """
    x, lags = segment.x, len(taps)
    predicted = convolve(taps[:, None], x[None])[0]
    strongest = np.argsort(-np.sum(taps**2, axis=0))[:STRONGEST_INPUTS]
    kernel, drive = taps[:, strongest[0]], x[:, strongest]
    signals = np.hstack([predicted, drive, _smoothed(drive, SHORT), _smoothed(drive, LONG)])
    clipped = 3 * np.tanh(signals / 3)  # At three deviations, or one cubed outlier would rule the fit.
    static = np.hstack([clipped**2, clipped**3, clipped[:, :1] * clipped[:, 1:]])
    linear, nonlinear = (np.hstack([s, _through(kernel, s), _smoothed(s, SHORT)]) for s in (signals, static))
    slow = np.hstack([_smoothed(drive, lags * factor) for factor in SLOW])
    return linear[segment.start :], nonlinear[segment.start :], slow[segment.start :]


def _through(kernel: Array, signals: Array) -> Array:
    return convolve(kernel[:, None, None], signals.T[..., None])[..., 0].T


def _smoothed(signals: Array, time_constant: float) -> Array:
    lags = np.arange(min(len(signals), 20 * time_constant))  # By then the weights are down to 2e-9.
    return _through(np.exp(-lags / time_constant) / time_constant, signals)


def _held_out_error(regressors: Array, y: Array) -> float:
    """The mean squared error of ridge regression, cross-validated over interleaved blocks of rows.

    A triangular factor stands for each fold's rows, since it has the same sums of squares.
    """
    scaled = (regressors - regressors.mean(axis=0)) / (regressors.std(axis=0) + 1e-12)  # A constant one stays zero.
    table = np.column_stack([scaled, np.full(len(y), INTERCEPT), y])
    folds = np.arange(len(y)) * BLOCKS // len(y) % FOLDS
    factors = [triangular_factor(table[folds == fold]) for fold in np.unique(folds)]
    errors = np.zeros(len(RIDGES))
    for k, held_out in enumerate(factors):
        others = np.vstack(factors[:k] + factors[k + 1 :])
        weights = RidgePath(others[:, :-1], others[:, -1:]).solutions(len(y) * RIDGES)[..., 0]
        errors += np.sum((held_out[:, :-1] @ weights - held_out[:, -1:]) ** 2, axis=0)
    return float(errors.min() / len(y))
