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

Limit = Literal["memory", "nonlinearity", "drift", "noise"]

ROWS = 2**15
BLOCKS, FOLDS = 20, 5
KNOTS = 5
PENALTIES = (1e-6, 1e-3, 1e-1)
STRONGEST_INPUTS = 4
DECISIVE_SHARE = 0.3
EXACT = 1e-8
"""A residual variance below this, of an output of variance 1, is rounding."""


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
    signals = np.hstack([predicted, drive, _smoothed(drive, 3), _smoothed(drive, 15)])
    bent = 3 * np.tanh(signals / 3)
    static = np.hstack([bent**2, bent**3, bent[:, :1] * bent[:, 1:]])
    linear, nonlinear = (np.hstack([part, _through(kernel, part), _smoothed(part, 3)]) for part in (signals, static))
    slow = np.hstack([_smoothed(drive, lags * factor) for factor in (0.25, 0.5, 1, 2, 4, 16)])
    return linear[segment.start :], nonlinear[segment.start :], slow[segment.start :]


def _through(kernel: Array, signals: Array) -> Array:
    return convolve(kernel[:, None, None], signals.T[..., None])[..., 0].T


def _smoothed(signals: Array, time_constant: float) -> Array:
    lags = np.arange(min(len(signals), 20 * time_constant))
    return _through(np.exp(-lags / time_constant) / time_constant, signals)


def _held_out_error(regressors: Array, y: Array) -> float:
    """The mean squared error of ridge regression, cross-validated over interleaved blocks of rows."""
    scaled = (regressors - regressors.mean(axis=0)) / (regressors.std(axis=0) + 1e-12)
    table = np.column_stack([scaled, np.full(len(y), 1e3), y])
    folds = np.arange(len(y)) * BLOCKS // len(y) % FOLDS
    sums = np.stack([table[folds == fold].T @ table[folds == fold] for fold in range(FOLDS)])
    others, errors = sums.sum(axis=0) - sums, []
    for penalty in PENALTIES:
        fitted = np.linalg.solve(others[:, :-1, :-1] + penalty * len(y) * np.eye(len(sums[0]) - 1), others[:, :-1, -1:])
        weights = np.append(fitted[..., 0], -np.ones((FOLDS, 1)), axis=1)
        errors.append(np.einsum("fi,fij,fj->", weights, sums, weights) / len(y))
    return float(min(errors))
