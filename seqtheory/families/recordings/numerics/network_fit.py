"""State-space networks of measured rows: grown from a linear fit, under a prior that is relaxed step by step."""

from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from seqtheory.families.recordings.numerics.linear_fit import LinearFits
from seqtheory.families.recordings.numerics.output_error import Anchor, Network, Runs, descend, free_run_error
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.threads import pool_size

PULLS = (1.0, 1e-1, 1e-2, 1e-3, 1e-4)
"""The strengths of the pull toward the start, in order. The first only guides the descent, and is never kept."""

SPREADS = (1.0, 0.5, 2.0)
"""The standard deviations of the neurons' arguments at successive starts."""

HEATS = 2
"""All starts pass this many strengths; only the best go on."""

STEPS = 30
TOLERANCE = 1e-2
MOSTLY_UNEXPLAINED = 0.5


class Rows(NamedTuple):
    """Training runs, validation runs, and both together."""

    train: Runs
    validation: Runs
    known: Runs


class _Start:
    """One random start, and its fits to the training rows at the strengths tried so far."""

    def __init__(self, network: Network, precision: Array) -> None:
        self.origin, self.precision = network, precision
        self.fits: list[Network] = []

    def refined(self, network: Network, runs: Runs, level: int, steps: int, tolerance: float) -> Network:
        return descend(network, runs, steps, Anchor(self.origin.flat(), PULLS[level] * self.precision), tolerance)[0]

    def relax(self, runs: Runs) -> None:
        self.fits.append(self.refined((self.fits or [self.origin])[-1], runs, len(self.fits), STEPS, TOLERANCE))

    def finished(self, runs: Runs, level: int) -> Network:
        return self.refined(self.fits[level], runs, level, 3 * STEPS, TOLERANCE / 3)


def fit_committee(
    fits: LinearFits, states: int, rows: Rows, neurons: int, members: int, starts: int, rng: np.random.Generator
) -> tuple[list[Network], float]:
    """The `members` best networks out of `starts`, to be averaged, and the strength of the pull that they kept.

    Validation rows rank the starts and choose the strength; the members are then refined on all rows. Every other
    start has idle states, or random dynamics where the linear fit explains little, as under an even nonlinearity.
    """
    energy = sum(np.sum(y[start:] ** 2) for _, y, start in rows.train)
    poor = free_run_error(fits[states], rows.train) > MOSTLY_UNEXPLAINED * energy
    bases = [fits[states]] * starts
    for k in range(1, starts, 2):
        bases[k] = _random_dynamics(fits[states], states, rng) if poor else fits.with_idle_states(states)
    field = [_with_neurons(base, rows.train, neurons, SPREADS[k % 3], rng) for k, base in enumerate(bases)]
    errors: list[float] = []
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(pool_size(starts)) as pool:
        for level in range(len(PULLS)):
            list(pool.map(_Start.relax, field, repeat(rows.train)))
            field.sort(key=lambda start: free_run_error(start.fits[-1], rows.known))
            leaders = [start.fits[-1] for start in field[:members]]
            errors.append(_committee_error(leaders, rows.validation, states) if level else np.inf)
            if level + 1 >= HEATS and not poor:
                field = field[: max(members, (len(field) + 1) // 2)]
                if errors[-1] > min(errors):
                    break
        level = int(np.argmin(errors))
        field.sort(key=lambda start: free_run_error(start.fits[level], rows.known))
        return list(pool.map(_Start.finished, field[:members], repeat(rows.known), repeat(level))), PULLS[level]


def _committee_error(networks: list[Network], runs: Runs, states: int) -> float:
    means = (np.mean([network.path(x, states)[:, states:] for network in networks], axis=0) for x, _, _ in runs)
    return float(sum(np.sum((y - mean)[start:] ** 2) for (_, y, start), mean in zip(runs, means, strict=True)))


def _random_dynamics(like: Network, states: int, rng: np.random.Generator) -> Network:
    """A chain of first-order lags of the inputs, which nothing reads yet."""
    linear = np.zeros(like.linear.shape)
    pole = rng.uniform(0.3, 0.9)
    linear[:states, :states] = pole * np.eye(states) + (1 - pole) * np.eye(states, k=-1)
    linear[:states, states:-1] = rng.normal(size=linear[:states, states:-1].shape) * 0.3 ** np.arange(states)[:, None]
    return Network.affine(linear)


def _with_neurons(affine: Network, runs: Runs, neurons: int, spread: float, rng: np.random.Generator) -> _Start:
    """The same map in whitened states, with random neurons that it does not read yet.

    The prior lets the neurons add to a state about as much as that state moves in a step, and leaves the linear part
    free.
    """
    states, width = len(affine.linear) - runs[0][1].shape[1], affine.linear.shape[1]
    path = np.concatenate([affine.path(x, states)[:, :states] for x, _, _ in runs])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(path.T)))
    basis = axes * np.sqrt(variances + 1e-4 * variances[-1] + 1e-12)
    linear, path = affine.linear.copy(), np.linalg.solve(basis, path.T).T
    linear[:, :states] = linear[:, :states] @ basis
    linear[:states] = np.linalg.solve(basis, linear[:states])
    hidden = spread * rng.normal(size=(neurons, width)) / np.sqrt(width - 1)
    hidden[:, -1] = spread * rng.uniform(-1, 1, neurons) - hidden[:, :states] @ path.mean(axis=0)
    pace = np.ones((len(linear), neurons))
    pace[:states] = np.diff(path, axis=0).var(axis=0)[:, None] + 1e-4
    precision = Network(np.zeros_like(linear), np.ones_like(hidden), 1 / pace)
    return _Start(Network(linear, hidden, np.zeros_like(pace)), precision.flat())
