"""The error of a state-affine system's free runs, and its descent by preconditioned L-BFGS.

An input is independent of the state before it and of the inputs after it. So each step adds I (x) W (x) P to the
Gauss-Newton matrix of the transitions: I from the orthonormal basis, W the observability Gramian, and P the state's
second moment. That is inverted at no cost, however large the basis. L-BFGS learns what couples different steps.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqtheory.families.reservoirs.numerics.basis import Basis
from seqtheory.families.reservoirs.numerics.bilinear import LARGEST_RADIUS, System
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices

LANES, ENTRIES = 64, 2**22  # runs at a time: enough for BLAS, unless their matrices would take over 32 MB
MEMORY = 64  # steps that L-BFGS remembers, which cost little beside a run
SHORTER, TRIES = 1 / 4, 8  # A failed step is shortened by this factor, so many times at most.
STALL, STALLED_GAIN = 4, 0.02  # so many steps that together gain less than this share of the mean square end a fit
COSTLY = 2**29  # coefficients x time steps: a tenth of a second. A cheaper step is worth a gain that much smaller.
SOLVED = 1e-26  # a mean square of standardised outputs that is only rounding
SINGULAR = 1e-14  # of a Gramian's largest eigenvalue: a smaller one is rounding


class Runs(NamedTuple):
    """Runs from rest: the inputs (runs, time, inputs), and the outputs of their last steps.

    The error at each of those steps is multiplied by its `emphasis`.
    """

    x: Array
    y: Array
    emphasis: Array


class Slope(NamedTuple):
    """A system, its mean square error, minus half the gradient of that, and the second moment of [h; 1]."""

    system: System
    cost: float
    descent: Array
    moment: Array


def cost(system: System, basis: Basis, runs: Runs) -> float:
    """The mean square error; infinite if a run overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        total = sum(float(np.vdot(errors, errors)) for *_, errors in _free_runs(system, basis, runs))
    return total / runs.y.size if math.isfinite(total) else math.inf


def slope(system: System, basis: Basis, runs: Runs) -> Slope:
    """The cost and its gradient, by one pass forward and one back."""
    from seqtheory.families.reservoirs.numerics import free_run  # Numba

    total, descent, moment = 0.0, np.zeros(system.size), np.zeros((len(system.rest) + 1,) * 2)
    with np.errstate(over="ignore", invalid="ignore"):
        for terms, matrices, h, errors in _free_runs(system, basis, runs):
            scored, pulls = h[-len(errors) :], errors * runs.emphasis[:, None, None]
            rest = free_run.pull_back(matrices, h, system.readout[:, :-1].T @ pulls)
            transitions = np.zeros((len(basis.mixing), system.transitions[0].size))
            for some, gradients in zip(terms, matrices.reshape(len(terms), transitions.shape[1], -1), strict=True):
                transitions += some @ gradients.T
            descent += _joined(basis.mixing.T @ transitions, rest, (pulls @ scored.mT).sum(axis=0))
            moment += (scored @ scored.mT).sum(axis=0)
            total += float(np.vdot(errors, errors))
    return Slope(system, total / runs.y.size, descent / runs.y.size, moment / runs.y[..., 0].size)


def refined(system: System, basis: Basis, runs: Runs, iterations: int) -> System:
    """With a lower mean square error. No step leaves the stable systems."""
    here = slope(system, basis, runs)
    costs, history = [here.cost], deque[tuple[Array, Array]](maxlen=MEMORY)
    least_gain = STALLED_GAIN * min(system.size * runs.x[..., 0].size / COSTLY, 1)
    while len(costs) <= iterations and SOLVED < here.cost < math.inf:
        step = _quasi_newton_step(here.descent, history, _preconditioner(here, runs))
        for _ in range(TRIES):
            moved = here.system.moved(step)
            if moved.radius() <= LARGEST_RADIUS and (there := slope(moved, basis, runs)).cost < here.cost:
                break
            step = SHORTER * step
        else:
            break
        if step @ (change := here.descent - there.descent) > 0:
            history.append((step, change))
        here = there
        costs.append(here.cost)
        if len(costs) > STALL and costs[-1] > (1 - least_gain) * costs[-1 - STALL]:
            break
    return here.system


def _free_runs(system: System, basis: Basis, runs: Runs) -> Iterator[tuple[Array, Array, Array, Array]]:
    """The terms, matrices, states and emphasised errors of some runs at a time, each as (time, ..., runs)."""
    from seqtheory.families.reservoirs.numerics import free_run  # Numba

    time, shape = runs.x.shape[1], system.transitions.shape[1:]
    unmixed = basis.unmixed(system.transitions).reshape(len(basis.mixing), -1)
    for some in slices(len(runs.x), min(LANES, max(1, ENTRIES // (time * max(unmixed.shape))))):
        terms = basis.terms(np.ascontiguousarray(runs.x[some].swapaxes(0, 1)), axis=1)
        matrices = (unmixed.T @ terms).reshape(time, *shape, -1)
        h = free_run.states(matrices, system.rest)
        errors = runs.y[some].transpose(1, 2, 0) - system.readout @ h[-len(runs.emphasis) :]
        yield terms, matrices, h, errors * runs.emphasis[:, None, None]


def _preconditioner(here: Slope, runs: Runs) -> Callable[[Array], Array]:
    """The inverse of the Gauss-Newton matrix, but for what couples different steps."""
    _, scored, outputs = runs.y.shape
    gramians = here.system.observability(1 - 1 / runs.x.shape[1]), here.moment
    left, right = (np.linalg.pinv(gramian, SINGULAR, hermitian=True) for gramian in gramians)

    def precondition(vector: Array) -> Array:
        transitions, rest, readout = here.system.parts(vector * outputs / np.mean(runs.emphasis**2))
        return _joined(left @ transitions @ right, scored * left @ rest, readout @ right)

    return precondition


def _quasi_newton_step(
    descent: Array, history: Sequence[tuple[Array, Array]], precondition: Callable[[Array], Array]
) -> Array:
    """The two loops of L-BFGS, over earlier steps and the changes of the gradient along them."""
    direction, shares = descent, []
    for step, change in reversed(history):
        shares.append(step @ direction / (step @ change))
        direction = direction - shares[-1] * change
    direction = precondition(direction)
    if not history:
        return direction / 2  # The readout and the transitions would each mend the same error.
    step, change = history[-1]
    direction *= (step @ change) / (change @ precondition(change))
    for (step, change), share in zip(history, reversed(shares), strict=True):
        direction += (share - change @ direction / (step @ change)) * step
    return direction


def _joined(*parts: Array) -> Array:
    return np.concatenate([part.ravel() for part in parts])
