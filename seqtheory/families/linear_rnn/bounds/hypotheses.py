"""What the bounds on linear RNNs assume."""

from abc import ABC
from dataclasses import dataclass
from typing import ClassVar, cast

from seqtheory.core.architecture import Budget, HasStateSpace
from seqtheory.core.bound import Bound
from seqtheory.core.problem import Problem
from seqtheory.core.target import KernelTarget


@dataclass(frozen=True)
class StateBound(Bound, ABC):
    """A theorem about models with few states against a linear target, in the operator norms `norms`."""

    norms: ClassVar[tuple[str, ...]] = ("l1", "l2", "hinf")

    def declines(self, problem: Problem) -> str | None:
        if not (isinstance(problem.target, KernelTarget) and isinstance(problem.architecture, HasStateSpace)):
            return "needs a linear target and a linear state-space model"
        return None if problem.norm in self.norms else f"holds in {', '.join(self.norms)} only"


def states_of(problem: Problem, budget: Budget) -> int:
    """The number of real states that the budget allows."""
    return cast(HasStateSpace, problem.architecture).states(budget)
