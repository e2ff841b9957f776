"""The best linear RNN, inside a nonlinear network that keeps its signals where its units are linear."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from seqtheory.core.architecture import Budget, builds_own_module
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.engine import registry
from seqtheory.families.recurrent.architectures import GRU, LSTM, RNN, Recurrent, shape
from seqtheory.families.recurrent.layers import stacked
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.systems.state_space import System, impulse_response
from seqtheory.numerics.tap_norms import tap_norm, unit_of
from seqtheory.sequences.numerics.small_gain import distance, state_box

TOLERANCE = 1e-12  # Of the model's norm, for what the nonlinearity may add: a thousandth of the kernel norms' floor.
SCALED_BITS = (4, 12, 20, 28, 36, 48, 64, 96, 128)  # Of headroom. Scaling by a power of two loses no digit.
SHIFTED_BITS = (1, 3, 5, 7, 9, 11, 13)  # A ReLU's signal rides on a level, so there each bit is lost.


@dataclass(frozen=True)
class LinearEmbedding(Solver):
    """Puts the linear RNN's construction into an `rnn`, `gru` or `lstm`, with signals so small that it stays linear."""

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 5  # Below training, which is what `solver=auto` means for these.

    def declines(self, problem: Problem) -> str | None:
        architecture = problem.architecture
        if not (isinstance(architecture, Recurrent) and builds_own_module(architecture)):
            return "builds only RNNs, GRUs and LSTMs"
        if isinstance(architecture, RNN) and _is_rectified(architecture) and architecture.dt:
            return "cannot make a state decay under relu with dt"
        return _linear_solver().declines(_linear_problem(problem))

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        return super().reads(problem, budget) | {"linear": _linear_solver()}

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        _linear_solver().check(_linear_problem(problem), {"width": budget["width"]}, runtime)

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        spare = int(_is_rectified(problem.architecture))
        inputs, outputs = problem.target.signature.channels
        orders = sorted({job.budget["width"] - spare for job in jobs})
        linear_jobs = [Job({"width": order}) for order in orders if order]
        solutions = _linear_solver().solve(_linear_problem(problem), linear_jobs, runtime)
        for order in orders:
            system = System(**next(solutions).weights) if order else System.empty(outputs, inputs)
            for job in (job for job in jobs if job.budget["width"] - spare == order):
                yield Solution(job, nearly_linear(problem, system, job.budget))


def nearly_linear(problem: Problem, system: System, budget: Budget) -> Arrays:
    """The weights that hold `system`, with the least headroom at which they are proven to follow it."""
    architecture, (width, depth) = cast(Recurrent, problem.architecture), shape(budget)
    steps, system = problem.horizon if isinstance(problem.horizon, int) else math.inf, system.padded(width)
    size = tap_norm(impulse_response(*system, width), 2)
    box = state_box(system.W, system.U, 1.0, steps)
    for bits in SHIFTED_BITS if _is_rectified(architecture) else SCALED_BITS:
        if _is_rectified(architecture):
            weights = _shifted(system, depth, 2.0**bits * np.maximum(box, np.abs(system.W) @ box))
        else:
            weights = _scaled(architecture, system, depth, 2.0**-bits / unit_of(box))
        linearisation = architecture.linearisation(budget, weights)
        gap = linearisation and distance(linearisation, problem.norm, steps)
        if gap and gap.bound <= TOLERANCE * size:
            break
    return weights


def _scaled(architecture: Recurrent, system: System, depth: int, scale: float) -> Arrays:
    """h = scale s. Every layer after the first passes it on."""
    width = len(system.W)
    passing = _layer(architecture, np.zeros((width, width)), np.eye(width))
    layers = [_layer(architecture, system.W, scale * system.U), *[passing] * (depth - 1)]
    return stacked(layers, system.C / scale, np.zeros(len(system.C)))


def _layer(architecture: Recurrent, A: Array, B: Array) -> Arrays:
    """A layer whose small signals obey h(t) = A h(t-1) + B x(t). A gate with no weights is exactly 1/2."""
    identity, zeros = np.eye(len(A)), np.zeros(len(A))
    if isinstance(architecture, RNN):
        dt = architecture.dt
        return {"W": (A - identity) / dt if dt else A, "U": B / (dt or 1), "b": zeros}
    is_gru = isinstance(architecture, GRU)
    assert is_gru or isinstance(architecture, LSTM)
    gates = np.eye(3 if is_gru else 4)[:, [architecture.candidate]]
    layer = {"W": np.kron(gates, 4 * A - 2 * identity), "U": np.kron(gates, (2 if is_gru else 4) * B)}
    return layer | {"b": np.tile(zeros, len(gates))} | ({"b_n": zeros} if is_gru else {})


def _shifted(system: System, depth: int, reach: Array) -> Arrays:
    """h = s + level, at powers of two above `reach`. The last unit is constant, and takes the level out again.

    A bias could not do that: the state is 0 before the first step, and at its level after it.
    """
    level = np.ldexp(1.0, np.frexp(reach)[1])
    level[-1] = level.max()
    width = len(level)
    first = {"W": _blind(system.W, level), "U": system.U, "b": level}
    passing = {"W": np.zeros((width, width)), "U": np.eye(width), "b": np.zeros(width)}
    return stacked([first, *[passing] * (depth - 1)], _blind(system.C, level), np.zeros(len(system.C)))


def _blind(M: Array, level: Array) -> Array:
    """M, with a last column that makes M @ level exactly 0. Each row's terms are rounded so that they add exactly."""
    terms = M * level
    quantum = np.ldexp(1.0, np.frexp(np.abs(terms).sum(axis=1, keepdims=True))[1] - 52)
    terms = np.round(terms / quantum) * quantum
    terms[:, -1] = -terms.sum(axis=1)
    return terms / level


def _is_rectified(architecture: object) -> bool:
    return isinstance(architecture, RNN) and architecture.activation == "relu"


def _linear_solver() -> Solver:
    return registry.make("solver", "hankel_realisation")


def _linear_problem(problem: Problem) -> Problem:
    return problem.shared(
        "linear RNN", lambda: replace(problem, architecture=registry.make("architecture", "linear_rnn"))
    )
