"""The default solver for networks on static functions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.function import Function
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.engine.discovery import built_in
from seqtheory.families.static.approximant import MAX_WEIGHTS
from seqtheory.families.static.norms.lebesgue import static_error
from seqtheory.families.static.norms.sampled import weight_count
from seqtheory.families.static.solvers.construction import Construction, generator_of
from seqtheory.families.static.solvers.knots import Piecewise


@dataclass(frozen=True)
class BestConstruction(Solver):
    """Builds each static construction that fits the budget, and keeps the one of least error.

    Which is best depends on the budget. Where errors are sampled, it chooses on other points than the norm's.
    """

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 35

    def declines(self, problem: Problem) -> str | None:
        if not isinstance(problem.target, Function):
            return "needs a static function"
        return None if _constructions(problem) else "needs an architecture that has a construction for this target"

    def is_random(self, problem: Problem) -> bool:
        return any(construction.is_random(problem) for construction in _constructions(problem))

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        for job in jobs:
            yield _best(problem, list(_attempts(problem, job)))


def _constructions(problem: Problem) -> list[Construction]:
    """The built-in constructions that apply. Where steps or knots can be placed, none is drawn at random."""

    def find() -> list[Construction]:
        every = [cls() for cls in built_in("solver") if issubclass(cls, Construction)]
        apt = [construction for construction in every if construction.declines(problem) is None]
        has_knots = any(isinstance(construction, Piecewise) for construction in apt)
        return [construction for construction in apt if not (has_knots and construction.is_random(problem))]

    return problem.shared("static constructions", find)


def _attempts(problem: Problem, job: Job) -> Iterator[Solution]:
    for construction in _constructions(problem):
        budget = _affordable(construction, problem, job.budget)
        if construction.size(problem, budget).fits(budget):
            weights = construction.construct(problem, budget, generator_of(job))
            yield Solution(job, weights, construction.details(problem, budget, weights))


def _best(problem: Problem, solutions: list[Solution]) -> Solution:
    """The least error, and then the fewest parameters. Errors below every model's rounding count as equal."""
    models = [problem.model(solution.job.budget, solution.weights) for solution in solutions]
    measured = [static_error(problem, model, np.random.default_rng(1)) for model in models]
    floor = min(each.floor for each in measured)
    ranks = [(max(each.error, floor), weight_count(model)) for each, model in zip(measured, models, strict=True)]
    return solutions[ranks.index(min(ranks))]


def _affordable(construction: Construction, problem: Problem, budget: Budget) -> Budget:
    """The budget, with its width halved until the construction keeps to MAX_WEIGHTS or no longer fits."""
    while (size := construction.size(problem, budget)).weights > MAX_WEIGHTS and size.fits(budget):
        budget = {**budget, "width": budget["width"] // 2}
    return budget
