"""Levenberg-Marquardt on the free-run error of a state-space network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from seqtheory.families.recordings.numerics import sensitivities
from seqtheory.numerics.arrays import Array

Runs = Sequence[tuple[Array, Array, int]]
"""Runs from rest: the inputs with a last channel of ones, the outputs, and the first row that is scored."""

CHUNK_ENTRIES = 2**17
BARRIER = 1e-3
PATIENCE = 5
MOST_DAMPING = 1e8


class Network(NamedTuple):
    """[h(t); y(t)] = linear v + correction tanh(hidden v), where v = [h(t-1); x(t); 1]."""

    linear: Array
    hidden: Array
    correction: Array

    @classmethod
    def affine(cls, linear: Array) -> "Network":
        """The network without neurons."""
        return cls(np.ascontiguousarray(linear), np.zeros((0, linear.shape[1])), np.zeros((len(linear), 0)))

    def flat(self) -> Array:
        """All weights in one vector."""
        return np.concatenate([matrix.ravel() for matrix in self])

    def like(self, flat: Array) -> "Network":
        """The network of this shape with the given weights."""
        parts = np.split(flat, np.cumsum([matrix.size for matrix in self[:2]]))
        return Network(*(part.reshape(matrix.shape) for part, matrix in zip(parts, self, strict=True)))

    def path(self, x: Array, states: int) -> Array:
        """[h(t); y(t)] from rest."""
        return sensitivities.run(*self, x, np.zeros(states))


class Anchor(NamedTuple):
    """The penalty sum(pull (weights - centre)^2) on flat weights. A weight of infinite pull stays as it is."""

    centre: Array
    pull: Array


def free_run_error(network: Network, runs: Runs) -> float:
    """The sum of squared errors on the scored rows."""
    states = len(network.linear) - runs[0][1].shape[1]
    return float(sum(np.sum((y - network.path(x, states)[:, states:])[start:] ** 2) for x, y, start in runs))


def normal_equations(network: Network, runs: Runs) -> tuple[Array, Array]:
    """J'J and J'(y - prediction), in chunks, so that memory does not grow with the rows."""
    outputs, size = runs[0][1].shape[1], len(network.flat())
    states, chunk = len(network.linear) - outputs, max(CHUNK_ENTRIES // (size * outputs), 256)
    curvature, slope = np.zeros((size, size)), np.zeros(size)
    for x, y, start in runs:
        state, sensitivity = np.zeros(states), np.zeros((states, size))
        for at in range(0, len(x), chunk):
            predicted, jacobian = sensitivities.differentiate(*network, x[at : at + chunk], state, sensitivity)
            skipped = max(start - at, 0)
            jacobian = jacobian[skipped:].reshape(-1, size)
            curvature += jacobian.T @ jacobian
            slope += (y[at : at + chunk] - predicted)[skipped:].ravel() @ jacobian
    return curvature, slope


class _Objective:
    """log(free-run error) + the anchor's penalty - BARRIER sum log(1 - |pole|^2), over the linear part's poles.

    The barrier keeps that part stable, so that no bounded input can make the network blow up, and lets a descent slide
    along the edge of stability where refusing unstable steps would stall it.
    """

    def __init__(self, network: Network, runs: Runs, anchor: Anchor) -> None:
        self.runs, self.free = runs, np.flatnonzero(np.isfinite(anchor.pull))
        self.centre, self.pull = anchor.centre[self.free], anchor.pull[self.free]
        self.states = len(network.linear) - runs[0][1].shape[1]
        self.floor = 1e-24 * sum(y[start:].size for _, y, start in runs)

    def value(self, network: Network) -> tuple[float, float]:
        """The objective, and the free-run error."""
        margins = 1 - np.abs(np.linalg.eigvals(network.linear[: self.states, : self.states])) ** 2
        if margins.min() <= 0:
            return np.inf, np.inf
        error = free_run_error(network, self.runs) + self.floor
        penalty = self.pull @ (network.flat()[self.free] - self.centre) ** 2
        return float(np.log(error) + penalty - BARRIER * np.log(margins).sum()), error

    def model(self, network: Network, error: float) -> tuple[Array, Array]:
        """Half the Gauss-Newton Hessian and minus half the gradient, by the free weights."""
        curvature, slope = (part / error for part in normal_equations(network, self.runs))
        poles, right = np.linalg.eig(network.linear[: self.states, : self.states])
        by_entry = np.einsum("k,ki,jk->kij", 2 * poles.conj(), np.linalg.pinv(right), right).real
        pushes = by_entry.reshape(self.states, -1) / (1 - np.abs(poles[:, None]) ** 2)
        at = (np.arange(self.states)[:, None] * network.linear.shape[1] + np.arange(self.states)).ravel()
        curvature[np.ix_(at, at)] += BARRIER / 2 * pushes.T @ pushes
        slope[at] -= BARRIER / 2 * pushes.sum(axis=0)
        away = network.flat()[self.free] - self.centre
        return curvature[np.ix_(self.free, self.free)] + np.diag(self.pull), slope[self.free] - self.pull * away


def descend(network: Network, runs: Runs, steps: int, anchor: Anchor, tolerance: float) -> tuple[Network, float]:
    """The refined network and its objective, after `steps` steps or once PATIENCE steps gain less than `tolerance`."""
    objective = _Objective(network, runs, anchor)
    (cost, error), damping = objective.value(network), 1e-4
    costs = [cost]
    while len(costs) <= steps and (len(costs) <= PATIENCE or costs[-PATIENCE - 1] - cost > tolerance):
        with np.errstate(over="ignore", invalid="ignore"):
            curvature, slope = objective.model(network, error)
            unit = np.median(np.diag(curvature)) * np.eye(len(slope))
            while damping < MOST_DAMPING:
                _, step, failed = lapack.dposv(curvature + damping * unit, slope)
                if not failed and np.isfinite(step).all():
                    weights = network.flat()
                    weights[objective.free] += step
                    trial = objective.value(network.like(weights))
                    if trial[0] < cost:
                        break
                damping *= 4
            else:
                break
        network, (cost, error), damping = network.like(weights), trial, max(damping / 3, 1e-14)
        costs.append(cost)
    return network, cost
