"""Three ReLUs that delay a binary input by keeping it in the digits of one number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.families.recurrent.architectures import RNN, shape
from seqtheory.numerics.arrays import Arrays
from seqtheory.sequences.targets.binary import BinaryDelay

UNITS = 3
LONGEST_LAG = 24  # A partial sum takes up to 2 lag + 4 bits, so up to here float64 is exact in any order of adding.


def queue(digits: int) -> Arrays:
    """The ReLU network that delays inputs of 0 and 1 by `digits` - 1 steps.

    Unit 0 holds the last inputs as base-4 digits 0 or 2, the oldest first. Units 1 and 2 are relu(4 h_0 - 1) and
    relu(4 h_0 - 2), whose difference reads that oldest digit; the next step removes it, and shifts the others up.
    """
    return {
        "W": np.array([[4.0, -2, 2], [16, -8, 8], [16, -8, 8]]),
        "U": np.array([[2.0], [8], [8]]) / 4.0**digits,
        "b": np.array([0.0, -1, -2]),
        "C": np.array([[0.0, 1, -1]]),
        "c": np.zeros(1),
    }


def on_signs(weights: Arrays) -> Arrays:
    """The network that does with -1 and 1 what the given one does with 0 and 1."""
    U = weights["U"] / 2
    return weights | {"U": U, "b": weights["b"] + U[:, 0], "C": 2 * weights["C"], "c": 2 * weights["c"] - 1}


@dataclass(frozen=True)
class Queue(Solver):
    """A delay of binary inputs, exactly, by three ReLUs of 2 lag + 1 bits. Fewer units are left to give zero."""

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 9

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": "binary_delay", "architecture": {"name": "rnn", "activation": "relu"}, "width": UNITS}

    def declines(self, problem: Problem) -> str | None:
        architecture, target = problem.architecture, problem.target
        if not (type(architecture) is RNN and architecture.activation == "relu" and architecture.dt is None):
            return "needs an rnn with activation=relu and no dt"
        if not (type(target) is BinaryDelay and problem.norm == "l2"):
            return "needs the target binary_delay, in l2"
        if target.lag > LONGEST_LAG:
            return f"runs out of digits in float64 beyond a lag of {LONGEST_LAG}"
        if isinstance(problem.horizon, int) and problem.horizon // 2 < target.lag:
            return "needs a horizon of twice the lag, as its first outputs are -1 and not 0"
        return None

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        return {}

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        if shape(budget)[1] > 1:
            raise InputError(f"solver queue builds one layer, and budget.depth={budget['depth']}. Give a depth of 1.")

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        digits = cast(BinaryDelay, problem.target).lag + 1
        for job in jobs:
            width = job.budget["width"]
            shapes = {"W": (width, width), "U": (width, 1), "b": (width,), "C": (1, width), "c": (1,)}
            weights = {name: np.zeros(size) for name, size in shapes.items()}
            if width >= UNITS:
                for name, array in on_signs(queue(digits)).items():
                    weights[name][tuple(map(slice, array.shape))] = array
            yield Solution(job, weights)
