"""The construction of time-varying recurrences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.families.mixers.architectures import unless_mixing
from seqtheory.families.mixers.numerics.fit import fit
from seqtheory.families.mixers.numerics.spectral import spectral_fit
from seqtheory.families.mixers.targets import scaled

SWEEPS = {"fast": 0, "standard": 2, "tight": 32}  # On attention heads, a third gains 0.2% on average.
SPECTRAL_ROUNDS = {"fast": 0, "standard": 24, "tight": 96}  # Each costs a sweep, and an SVD of the whole error.


@dataclass(frozen=True)
class NestedSubspaces(Solver):
    """Keep, at each step, the n combinations of the past that matter most later; refine by alternating least squares.

    It sees the whole matrix. So it shows that a state is large enough, and not that a layer can learn to use it.
    """

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 30

    def declines(self, problem: Problem) -> str | None:
        return unless_mixing(problem, "l2", "hinf")

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        A, unit = scaled(problem.target)
        sweeps, rounds = SWEEPS[problem.effort], SPECTRAL_ROUNDS[problem.effort]
        for job in jobs:
            width = job.budget["width"]
            model = fit(A, width, sweeps) if problem.norm == "l2" else spectral_fit(A, width, sweeps, rounds)
            yield Solution(job, {"W": model.W[0], "U": model.U[0], "C": unit * model.C[0], "D": unit * model.D[0]})
