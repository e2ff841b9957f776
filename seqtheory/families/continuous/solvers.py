"""The construction of a continuous-time linear RNN, through the discrete problem of its steps' integrals."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from seqtheory.core.continuous import ContinuousKernel
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.families.continuous.architectures import sampled_problem, why_not_continuous
from seqtheory.families.continuous.norms import ContinuousL1
from seqtheory.families.linear_rnn.solvers.width_ladder import WidthLadder
from seqtheory.numerics.arrays import Arrays
from seqtheory.numerics.systems.discretisation import continuous_form
from seqtheory.numerics.systems.state_space import System


@dataclass(frozen=True)
class SampledRealisation(Solver):
    """Builds a linear RNN for the integrals over steps of dt, and takes the continuous system that has them."""

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 30

    def declines(self, problem: Problem) -> str | None:
        return why_not_continuous(problem)

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        dt = cast(ContinuousKernel, problem.target).dt
        systems, width = _best_of_each_width(problem, dt), 0
        for job in jobs:
            while width < job.budget["width"]:
                best, width = next(systems), width + 1
            yield Solution(job, _weights(best, width, dt))


def _best_of_each_width(problem: Problem, dt: float) -> Iterator[System]:
    """For widths 1, 2, ...: the best so far in continuous time, where a discrete model may have lost a mode."""
    ladder, (inputs, outputs) = WidthLadder(sampled_problem(problem)), problem.target.signature.channels
    best = last = System.empty(outputs, inputs)
    least = _error(problem, best, dt)
    for width in itertools.count(1):
        discrete = System(**ladder.weights(width)).trimmed()
        if not all(map(np.array_equal, discrete, last)):
            system, last = continuous_form(discrete, dt), discrete
            if (error := _error(problem, system, dt)) < least:
                best, least = system, error
        yield best


def _error(problem: Problem, system: System, dt: float) -> float:
    states = max(len(system.W), 1)
    return ContinuousL1().measure(problem, problem.model({"width": states}, _weights(system, states, dt))).error


def _weights(system: System, width: int, dt: float) -> Arrays:
    """The system with `width` states. The idle ones decay too, so that W is Hurwitz."""
    padded, idle = system.padded(width), np.arange(len(system.W), width)
    padded.W[idle, idle] = -1 / dt
    return padded._asdict() | {"dt": np.array([dt])}
