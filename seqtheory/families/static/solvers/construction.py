"""What the static constructions share: each knows its size before it is built."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Details, Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.families.static.approximant import MAX_WEIGHTS
from seqtheory.families.static.architectures.networks import Network
from seqtheory.families.static.architectures.radial import RadialNetwork
from seqtheory.families.static.numerics.layers import sizes
from seqtheory.numerics.arrays import Arrays


class Size(NamedTuple):
    """No less than the units in a network's widest layer, its hidden layers, and its non-zero weights."""

    width: int
    depth: int
    weights: int

    def fits(self, budget: Budget) -> bool:
        return self.width <= budget["width"] and self.depth <= budget.get("depth", 1)


@dataclass(frozen=True)
class Construction(Solver, ABC):
    """Builds the largest model of its kind that fits each budget. A budget that holds none is refused at once."""

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 30
    reads_norm: ClassVar[bool] = False

    @abstractmethod
    def size(self, problem: Problem, budget: Budget) -> Size:
        """The size of what `construct` would build; of the smallest model, where none fits the budget."""

    @abstractmethod
    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        """The weights. Only a construction that `is_random` draws from `rng`."""

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        return self.identity() | ({"norm": problem.norm} if self.reads_norm else {})

    def affordable(self, problem: Problem, budget: Budget) -> Budget:
        """The budget, with its width halved until the model keeps to MAX_WEIGHTS or no longer fits."""
        while (size := self.size(problem, budget)).weights > MAX_WEIGHTS and size.fits(budget):
            budget = {**budget, "width": budget["width"] // 2}
        return budget

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        size = self.size(problem, budget)
        needs = f"{self.label} on {problem.target.label} needs width {_large(size.width)} and depth {size.depth}"
        if size.weights > MAX_WEIGHTS:
            raise InputError(f"{needs}, with up to {_large(size.weights)} weights; the limit is {MAX_WEIGHTS:,}.")
        if not size.fits(budget):
            raise InputError(f"{needs}, and the budget is {dict(budget)}. Raise it, or use solver=auto.")

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        for job in jobs:
            rng = np.random.default_rng([job.seed or 0, job.budget["width"]])
            weights = self.construct(problem, job.budget, rng)
            details = hidden_units(problem, weights) | {"construction": self.name}
            yield Solution(job, weights, details | self.details(problem, job.budget))

    def details(self, problem: Problem, budget: Budget) -> Details:
        """Further columns of the table."""
        return {}


def hidden_units(problem: Problem, weights: Arrays) -> Details:
    """The hidden units and layers that a network really uses."""
    if isinstance(problem.architecture, Network):
        hidden = sizes(weights)[:-1]
        return {"units": sum(hidden), "layers": len(hidden)}
    return {"units": len(weights["centres"]), "layers": 1} if isinstance(problem.architecture, RadialNetwork) else {}


def shallow_size(problem: Problem, width: int) -> Size:
    """The size of one dense hidden layer."""
    return Size(width, 1, width * (problem.target.signature.inputs + 2) + 1)


def _large(number: int) -> str:
    """In full up to 21 digits, which holds 2^64. It may be too large for a float."""
    digits = str(number)
    return f"{number:,}" if len(digits) <= 21 else f"{digits[0]}.{digits[1:3]}e{len(digits) - 1}"
