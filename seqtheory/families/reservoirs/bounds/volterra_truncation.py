"""V1: a shift register with a polynomial readout is a truncated Volterra series."""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.problem import Problem
from seqtheory.core.target import Filter
from seqtheory.families.reservoirs.architectures.linear_reservoir import LinearReservoir
from seqtheory.sequences.volterra import HasVolterra

ROUNDING = 1 + 1e-12  # The bound can be attained, so it is rounded up.
EXAMPLE = {"target": "volterra", "architecture": {"name": "linear_reservoir", "structure": "nilpotent"}, "norm": "l2"}


def not_truncatable(problem: Problem) -> str | None:
    """Why the architecture does not hold the truncations of the target's Volterra series; None if it does."""
    target, architecture = problem.target, problem.architecture
    if not (isinstance(architecture, LinearReservoir) and architecture.volterra_degree()):
        return "needs a shift register with a polynomial readout"
    if not (isinstance(target, Filter) and isinstance(target, HasVolterra) and target.volterra_order() is not None):
        return "needs a Volterra series"
    return None if isinstance(problem.horizon, int) else "needs a finite horizon"


@dataclass(frozen=True)
class VolterraTail(Bound):
    """V1: the Volterra terms that a shift register and its polynomial readout drop (Boyd and Chua 1985).

    For inputs |x| <= B, keeping the lags below the width and the orders up to the degree errs by at most
    sum_p B^p (sum of |h_p| over the dropped terms). That bounds the supremum, and with it every Lp norm.
    """

    side = "upper"
    source = "V1"

    @classmethod
    def example(cls) -> dict[str, Any]:
        return EXAMPLE

    def declines(self, problem: Problem) -> str | None:
        if reason := not_truncatable(problem):
            return reason
        assert isinstance(problem.target, Filter)
        if not all(map(math.isfinite, problem.target.law.support)):
            return "needs bounded inputs"
        return None if problem.norm in ("sup", "lp", "l2") else "holds in sup, lp and l2 only"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        target: Any = problem.target
        degree = cast(LinearReservoir, problem.architecture).volterra_degree() or 0
        total, amplitude = 0.0, max(map(abs, target.law.support))
        for order in range(1, target.volterra_order() + 1):
            kept = budget["width"] if order <= degree else 0
            total += float(np.sum(target.volterra_mass(order, problem.horizon, amplitude)[kept:]))
        return Claim(ROUNDING * total)
