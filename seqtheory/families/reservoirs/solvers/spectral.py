"""The construction that meets N3: spectral learning, refined on the error of free runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Details, Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.target import Filter, KernelTarget
from seqtheory.families.reservoirs.architectures.state_affine import StateAffine
from seqtheory.families.reservoirs.solvers.examples import LONGEST_RUN
from seqtheory.families.reservoirs.solvers.observations import WORK, Observations
from seqtheory.sequences.reach import reach

UNSEEN_TAIL = 1e-4  # of a kernel that never ends: about the least error that a few states reach
MAX_WIDTH = 32  # The lowest degree then has 2,000 coefficients, and a step takes seconds.
MAX_COEFFICIENTS = 2**13  # At the lowest degree. The runs that fit in memory determine no more.


@dataclass(frozen=True)
class SpectralLearning(Solver):
    """Learns every coefficient of a state-affine system from runs of the target, in the mean square whatever the norm.

    The leading singular vectors of N3's table are the states of a start. L-BFGS then lowers the error of free runs,
    and the degree rises while fresh runs show a gain. Every iterate is stable in the mean square.
    """

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 5
    revision: ClassVar[int] = 2

    @classmethod
    def example(cls) -> dict[str, Any]:
        small = {"effort": "fast", "horizon": 16, "width": [1, 2]}
        return {"target": "volterra", "architecture": StateAffine(structure="learned"), "norm": "l2", **small}

    def declines(self, problem: Problem) -> str | None:
        architecture = problem.architecture
        if not isinstance(architecture, StateAffine) or not isinstance(problem.target, Filter):
            return "needs a state-affine system and a filter"
        if architecture.structure != "learned" or architecture.readout != "linear":
            return "needs a linear readout, and a structure that is not nilpotent"
        if architecture.radius is not None or architecture.input_scale is not None:
            return "needs free coefficients, with no radius and no input_scale"
        return None

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        return {"length": _length(problem), "effort": problem.effort}

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        width, (inputs, outputs) = budget["width"], problem.target.signature.channels
        if width > MAX_WIDTH:
            raise InputError(f"budget.width={width}: spectral learning takes at most {MAX_WIDTH}. Use solver=ridge.")
        if (count := (width + 1) * ((inputs + 1) * width + outputs)) > MAX_COEFFICIENTS:
            raise InputError(
                f"A state-affine system of width {width} with {inputs} inputs and {outputs} outputs has {count:,} "
                f"coefficients; spectral learning takes {MAX_COEFFICIENTS:,}. Lower the width, or use solver=ridge."
            )

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        architecture = cast(StateAffine, problem.architecture)
        data = Observations(cast(Filter, problem.target), architecture, _length(problem), WORK[problem.effort])
        for job in jobs:
            fit = data.fit(job.budget["width"])
            weights = data.weights(fit, job.budget["width"])
            details: Details = {"order": fit.basis.order, "mean_square_rate": fit.system.radius()}
            yield Solution(job, weights, details | architecture.diagnostic_columns(problem.target, weights))


def _length(problem: Problem) -> int:
    """The steps of a training run."""
    if isinstance(problem.horizon, int):
        return min(problem.horizon, LONGEST_RUN)
    return reach(cast(KernelTarget, problem.target), UNSEEN_TAIL)
