"""Starting points for a wider fit: a fit's own poles, and new ones that suit its residual."""

from collections.abc import Iterable

import numpy as np

from seqtheory.families.linear_rnn.numerics.pole_fit.grid import decay_rates, local_maxima
from seqtheory.families.linear_rnn.numerics.pole_fit.variable_projection import Fit
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.realisation import mode
from seqtheory.numerics.systems.state_space import System

PEAKS = 4  # Of the residual's spectrum, tried as angles of a complex pole: the most starts that any effort takes.


def real_poles(fit: Fit) -> Array:
    """Real poles for one more state, the most promising first."""
    grid = fit.weighting.grid
    scores = _scores(fit, grid.decays).reshape(2, -1)
    return np.outer([1, -1], np.exp(-decay_rates(grid.stop))).ravel()[local_maxima(scores)]


def complex_poles(fit: Fit) -> Array:
    """Complex poles for two more states, one at each of the highest peaks of the residual, the most promising first."""
    poles, waves = fit.weighting.grid.oscillations(_direction(fit) @ fit.residual, PEAKS)
    scores = _scores(fit, waves.reshape(len(waves), -1)).reshape(2, *poles.shape).sum(axis=0)
    return poles[np.arange(len(poles)), scores.argmax(axis=1)][np.argsort(-scores.max(axis=1), kind="stable")]


def extended(fit: Fit, poles: Iterable[complex]) -> System:
    """The fit's system with a mode for each of the poles. Its U is still to be solved for."""
    system, direction = fit.system, _direction(fit)
    for pole in poles:
        W, C = mode(pole, np.sqrt(1 - abs(pole) ** 2) * direction)
        system = system.padded(len(system.W) + len(W))
        system.W[-len(W) :, -len(W) :], system.C[:, -len(W) :] = W, C
    return system


def _direction(fit: Fit) -> Array:
    """The output direction in which the residual is largest."""
    if fit.residual.shape[1] == 1:
        return np.ones(1)
    return np.linalg.eigh(np.einsum("koi,kpi->op", fit.residual, fit.residual.conj()).real)[1][:, -1]


def _scores(fit: Fit, waves: Array) -> Array:
    """How much of the squared cost each of the waves (nodes, count) would remove as an extra state."""
    columns = fit.weighting.rows(waves[:, None] * _direction(fit)[:, None])
    basis, misfit = fit.basis[: len(columns)], fit.misfit[: len(columns)]  # Any further rows are a penalty's.
    columns -= basis @ (basis.T @ columns)
    return ((misfit.T @ columns) ** 2).sum(axis=0) / (np.einsum("rc,rc->c", columns, columns) + 1e-300)
