"""State-affine systems in an orthonormal basis of the input, and their refinement by Levenberg-Marquardt."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices
from seqtheory.numerics.least_squares import Damping, Trial, levenberg_marquardt_step
from seqtheory.numerics.sampling import picked

DAMPING = Damping(growth=4, relief=1 / 4, tries=12)
FIRST_DAMPING = 1e-2  # times the mean square: a step of size 1 must then promise a hundredth of it
JACOBIAN_ENTRIES = 2**20  # 8 MB at a time
CACHED_STEPS = 2**11  # of a gradient at a time, so that its products stay in the cache
STALL, STALLED_GAIN = 4, 0.005  # so many steps that together gain less than this share of the mean square end a fit
SOLVED = 1e-26  # a mean square of standardised outputs that is only rounding
LARGEST_RADIUS = 1 - 1e-6  # below 1 by more than the rounding of an eigenvalue
SAFE_RADIUS = 0.99  # leaves a fit room to move, and keeps a long memory
DENSE_STATES = 8  # up to here, the second moments' map is small enough to take all its eigenvalues


class Runs(NamedTuple):
    """Runs from rest: the basis at each input (runs, time, terms), and the outputs of their last steps.

    The error at each of those steps is multiplied by its `emphasis`.
    """

    terms: Array
    y: Array
    emphasis: Array

    @property
    def start(self) -> int:
        """The first step that has an output."""
        return self.terms.shape[1] - self.y.shape[1]


@dataclass(frozen=True, eq=False)
class System:
    """h(t) = sum_k terms_k(t) transitions[k] @ [h(t-1); 1] and y(t) = readout @ [h(t); 1], from h = rest."""

    transitions: Array
    rest: Array
    readout: Array

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.transitions.size + self.rest.size + self.readout.size

    def moved(self, step: Array) -> "System":
        """With `step` added to the coefficients, in the order of the fields."""
        parts = (self.transitions, self.rest, self.readout)
        steps = np.split(step, np.cumsum([part.size for part in parts[:-1]]))
        return System(*(part + each.reshape(part.shape) for part, each in zip(parts, steps, strict=True)))

    def with_terms(self, count: int) -> "System":
        """The same map, in a basis that goes on to `count` terms."""
        missing = count - len(self.transitions)
        return System(np.pad(self.transitions, ((0, missing), (0, 0), (0, 0))), self.rest, self.readout)

    def with_states(self, count: int) -> "System":
        """The same map, with further states that stay at 0."""
        states = len(self.rest)
        before_constant = [states] * (count - states)
        transitions = np.pad(np.insert(self.transitions, before_constant, 0, -1), ((0, 0), (0, count - states), (0, 0)))
        return System(
            transitions, np.pad(self.rest, (0, count - states)), np.insert(self.readout, before_constant, 0, -1)
        )

    def radius(self) -> float:
        """The factor by which a step shrinks the mean square distance of two runs, in the long run.

        For independent inputs and orthonormal terms, the distance's second moment moves by S -> sum_k A_k S A_k'.
        """
        A, states = self.transitions[..., :-1], len(self.rest)
        if states <= DENSE_STATES:
            return float(np.abs(np.linalg.eigvals(np.einsum("kij,kab->iajb", A, A).reshape(states**2, -1))).max())
        moment, logarithms = np.eye(states), []
        for _ in range(512):  # The power method. The later half of its steps evens out a rotation.
            moment = (A @ moment @ A.mT).sum(axis=0)
            if not (size := np.trace(moment)):
                return 0.0
            moment /= size
            logarithms.append(math.log(size))
        return math.exp(np.mean(logarithms[256:]))

    def stabilised(self) -> "System":
        """If the system is not stable, with the state's own coefficients scaled down."""
        if (radius := self.radius()) <= LARGEST_RADIUS:
            return self
        transitions = self.transitions.copy()
        transitions[..., :-1] *= math.sqrt(SAFE_RADIUS / radius)
        return System(transitions, self.rest, self.readout)

    def states(self, runs: Runs) -> Array:
        """[h(t); 1] for t = -1, 0, 1, ..."""
        from seqtheory.families.reservoirs.numerics import free_run  # Numba

        return free_run.states(self.transitions, self.rest, runs.terms)

    def cost(self, runs: Runs) -> float:
        """The mean square error; infinite if the run overflows."""
        with np.errstate(over="ignore", invalid="ignore"):
            errors = runs.y - self.states(runs)[:, runs.start + 1 :] @ self.readout.T
            cost = float(np.mean((errors * runs.emphasis[:, None]) ** 2))
        return cost if math.isfinite(cost) else math.inf


def refined(system: System, runs: Runs, iterations: int, curvature_runs: int) -> System:
    """Levenberg-Marquardt on the mean square error. No step leaves the stable systems.

    A few large errors dominate that, so it takes many runs. They all give the gradient, which is cheap. The curvature
    comes from `curvature_runs` of them, picked anew at each step, and more often where the error is large.
    """
    rng, damping, costs = np.random.default_rng(0), FIRST_DAMPING, [system.cost(runs)]
    while len(costs) <= iterations and SOLVED < costs[-1] < math.inf:
        descent, energies = _descent(system, runs)
        curvature = _curvature(system, runs, *picked(energies, curvature_runs, rng))
        moved, damping = _step(system, runs, costs[-1], descent, curvature, damping)
        if moved is None:
            break
        system = moved[0]
        costs.append(moved[1])
        if len(costs) > STALL and costs[-1] > (1 - STALLED_GAIN) * costs[-1 - STALL]:
            break
    return system


def _step(
    system: System, runs: Runs, cost: float, descent: Array, curvature: Array, damping: float
) -> tuple[tuple[System, float] | None, float]:
    def attempt(damping: float) -> Trial[tuple[System, float]]:
        shift = damping * cost
        try:
            step = scipy.linalg.cho_solve(scipy.linalg.cho_factor(curvature + shift * np.eye(system.size)), descent)
        except (np.linalg.LinAlgError, ValueError):  # The shift is lost in rounding, or the slopes overflowed.
            return Trial()
        moved = system.moved(step)
        if moved.radius() > LARGEST_RADIUS:
            return Trial()
        after = moved.cost(runs)
        return Trial((moved, after), cost - after, step @ (descent + shift * step))

    return levenberg_marquardt_step(attempt, damping, DAMPING)


def _descent(system: System, runs: Runs) -> tuple[Array, Array]:
    """J'r over the number of outputs, for the errors r and the model's Jacobian J; and each run's sum of r^2."""
    from seqtheory.families.reservoirs.numerics import free_run  # Numba

    descent, energies = np.zeros(system.size), np.empty(len(runs.y))
    for some in slices(len(runs.y), max(1, CACHED_STEPS // runs.terms.shape[1])):
        terms = runs.terms[some]
        h = free_run.states(system.transitions, system.rest, terms)
        errors = runs.y[some] - h[:, runs.start + 1 :] @ system.readout.T
        pulls = errors * runs.emphasis[:, None] ** 2
        energies[some] = (errors * pulls).sum(axis=(1, 2))
        pulled = free_run.adjoints(system.transitions, terms, pulls @ system.readout[:, :-1])
        outer = np.einsum("rti,rtj->rtij", pulled[:, 1:], h[:, :-1])
        transitions = np.tensordot(terms, outer, ((0, 1), (0, 1)))
        readout = np.tensordot(pulls, h[:, runs.start + 1 :], ((0, 1), (0, 1)))
        descent += np.concatenate([transitions.ravel(), pulled[:, 0].sum(axis=0), readout.ravel()])
    return descent / runs.y.size, energies


def _curvature(system: System, runs: Runs, chosen: Array, weights: Array) -> Array:
    """J'J over the number of outputs, as a weighted sum over the chosen runs."""
    from seqtheory.families.reservoirs.numerics import free_run  # Numba

    curvature = np.zeros((system.size, system.size))
    for some in slices(len(chosen), max(1, JACOBIAN_ENTRIES // (system.size * runs.y[0].size))):
        terms = runs.terms[chosen[some]]
        h = free_run.states(system.transitions, system.rest, terms)
        slopes = free_run.jacobian(system.transitions, system.readout, terms, h, runs.start)
        slopes *= np.outer(np.sqrt(weights[some]), runs.emphasis)[..., None, None]
        rows = slopes.reshape(-1, system.size)
        curvature += rows.T @ rows
    return curvature / runs.y[0].size
