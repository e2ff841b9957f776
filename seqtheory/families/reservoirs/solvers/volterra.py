"""The construction behind V1."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.families.reservoirs.architectures.linear_reservoir import LinearReservoir
from seqtheory.families.reservoirs.bounds.volterra_truncation import EXAMPLE, not_truncatable
from seqtheory.families.reservoirs.numerics.features import monomial_indices
from seqtheory.numerics.arrays import Array

MAX_KERNEL_ENTRIES = 2**25  # A kernel is formed in full: 256 MB.
MEAN_LAGS = 2048  # The second kernel is formed for its diagonal: 32 MB.


@dataclass(frozen=True)
class VolterraTruncation(Solver):
    """Copies a Volterra series into the polynomial readout of a shift register: no data, and within V1.

    In l2, under centred white input, the constant also takes the mean of the dropped squares, which makes the model
    the best one for a target of order 2 (V2). Elsewhere regression does better, by letting the kept terms stand in for
    the dropped ones, so `auto` prefers the ridge solver.
    """

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 15

    @classmethod
    def example(cls) -> dict[str, Any]:
        return EXAMPLE

    def declines(self, problem: Problem) -> str | None:
        return not_truncatable(problem)

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        return {"horizon": problem.horizon, "centres": problem.norm == "l2"}

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        target: Any = problem.target
        order = min(target.volterra_order(), cast(LinearReservoir, problem.architecture).readout_degree)
        if budget["width"] ** order > MAX_KERNEL_ENTRIES:
            raise InputError(
                f"A Volterra kernel of order {order} on {budget['width']} lags has more than {MAX_KERNEL_ENTRIES:,} "
                "entries. Lower the width or the degree, or use solver=ridge."
            )

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        target: Any = problem.target
        architecture = cast(LinearReservoir, problem.architecture)
        degree = architecture.readout_degree
        for job in jobs:
            width = job.budget["width"]
            C = np.concatenate([_coefficients(problem, order, width) for order in range(1, degree + 1)])
            d = target.volterra_kernel(0, 1) + _dropped_mean(problem, width if degree > 1 else 0)
            weights = architecture.shift_register(width, 1) | {"C": C[None], "d": np.array([d], float)}
            yield Solution(job, weights, architecture.diagnostic_columns(target, weights))


def _coefficients(problem: Problem, order: int, width: int) -> Array:
    """The coefficient of each monomial: the symmetric kernel's value, times the number of its factors' orderings.

    Lags past the horizon, where the target may be unknown, get 0.
    """
    target: Any = problem.target
    indices, lags = monomial_indices(width, order), min(width, int(problem.horizon or 0))
    if order > target.volterra_order():
        return np.zeros(len(indices))
    repeats = [math.prod(map(math.factorial, Counter(factors).values())) for factors in indices.tolist()]
    kernel = np.pad(target.volterra_kernel(order, lags), (0, width - lags))
    return kernel[tuple(indices.T)] * math.factorial(order) / np.array(repeats, float)


def _dropped_mean(problem: Problem, kept: int) -> float:
    """v sum_{s >= kept} h_2(s, s). Each square x^2 - v is still at most B^2 in size, so V1 holds with it."""
    target: Any = problem.target
    moments = target.law.iid_moments
    if problem.norm != "l2" or not moments or moments.mean or target.volterra_order() < 2:
        return 0.0
    lags = min(int(problem.horizon or 0), MEAN_LAGS)
    diagonal = problem.shared("Volterra diagonal", lambda: target.volterra_kernel(2, lags).diagonal().copy())
    return moments.deviation * float(diagonal[kept:].sum()) * moments.deviation
