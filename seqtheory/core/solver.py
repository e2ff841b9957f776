"""Solvers: weights for a ladder of budgets. A solver never reports the error."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from seqtheory.core.architecture import Budget
from seqtheory.core.problem import Details, Method, Problem
from seqtheory.numerics.arrays import Arrays


class Job(NamedTuple):
    """One trial to solve. `seed` is None for a deterministic solver; `key` names the trial."""

    budget: Budget
    seed: int | None = None
    key: str = ""


@dataclass(frozen=True)
class Runtime:
    """Where a solver runs; none of it enters a key. `scratch` outlives a killed process, and is None without `out`.

    A file there whose name begins with a job's key and a hyphen is removed once that job's weights are stored.
    """

    scratch: Path | None = None
    trainer: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Solution:
    """The weights for one job.

    `diverged` says what went non-finite, if anything did. `curves` holds arrays (points, 2) of step and value, such as
    "loss". `seconds` is set only where jobs are solved together; otherwise the caller times them.
    """

    job: Job
    weights: Arrays
    details: Details = field(default_factory=dict)
    curves: Arrays = field(default_factory=dict)
    diverged: str | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Solver(Method, ABC):
    """Finds weights. Built-in priorities: 30 and up for near-optimal constructions, 20 for ridge, 10 for training.

    `solver=auto` takes the highest, so a solver at the default, 0, needs `priority = 30` to be preferred to training.
    """

    kind: ClassVar[str] = "solver"

    def is_random(self, problem: Problem) -> bool:
        """Whether the result depends on a seed. A deterministic solver runs once, whatever `seeds` holds."""
        return False

    def under(self, runtime: Runtime) -> "Solver":
        """The solver with, among its parameters, whatever in `runtime` would change its weights."""
        return self

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        """All that the weights depend on, beside the target, the architecture, the budget and the seed.

        It keys the fit, so a solver that leaves out the norm, say, is not run again for another norm. Give defaults
        as they are resolved, and any other component whose work this one uses. Values are JSON or components.
        """
        return {**self.identity(), "norm": problem.norm, "horizon": problem.horizon, "effort": problem.effort}

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        """Raise InputError, before any work, for a request past this solver's limits."""

    @abstractmethod
    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        """Yield each job's solution as soon as it is ready. Jobs come in ascending order of budget, then seed.

        Work may be shared, but a solution must not depend, beyond rounding, on which other jobs came with it.
        """
