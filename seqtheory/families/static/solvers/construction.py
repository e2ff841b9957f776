"""What the static constructions share: each knows its size before it is built."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Details, Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.families.static.approximant import MAX_WEIGHTS, HasLayers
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

    @abstractmethod
    def size(self, problem: Problem, budget: Budget) -> Size:
        """The size of what `construct` would build; of the smallest model, where none fits the budget."""

    @abstractmethod
    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        """The weights. Only a construction that `is_random` draws from `rng`."""

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        size = self.size(problem, budget)
        needs = f"{self.label} on {problem.target.label} needs width {_large(size.width)} and depth {size.depth}"
        if size.weights > MAX_WEIGHTS:
            raise InputError(f"{needs}, with up to {_large(size.weights)} weights; the limit is {MAX_WEIGHTS:,}.")
        if not size.fits(budget):
            raise InputError(f"{needs}, and the budget is {dict(budget)}. Raise it, or use solver=auto.")

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        for job in jobs:
            weights = self.construct(problem, job.budget, generator_of(job))
            yield Solution(job, weights, self.details(problem, job.budget, weights))

    def details(self, problem: Problem, budget: Budget, weights: Arrays) -> Details:
        """The construction's name, and the hidden units and layers that it really uses."""
        architecture = problem.architecture
        is_layered = isinstance(architecture, HasLayers)
        hidden = sizes(weights)[:-1] if is_layered else [architecture.declared(budget, weights)["width"]]
        return {"construction": self.name, "units": sum(hidden), "layers": len(hidden)}


def generator_of(job: Job) -> np.random.Generator:
    """A stream of its own for each seed and width."""
    return np.random.default_rng([job.seed or 0, job.budget["width"]])


def shallow_size(problem: Problem, width: int) -> Size:
    """The size of one dense hidden layer."""
    return Size(width, 1, width * (problem.target.signature.inputs + 2) + 1)


def _large(number: int) -> str:
    digits = str(number)
    return f"{number:,}" if len(digits) <= 21 else f"{digits[0]}.{digits[1:3]}e{len(digits) - 1}"
