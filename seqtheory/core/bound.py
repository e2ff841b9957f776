"""Bounds: what a theorem says about a budget. A bound never sees a measurement."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from seqtheory.core.architecture import Budget
from seqtheory.core.problem import Method, Problem
from seqtheory.numerics.arrays import Arrays


@dataclass(frozen=True, eq=False)
class Claim:
    """A bound's value, and the arrays that prove it where they are costly to find again.

    `confidence` is 1 for a proof. Below 1, the value rests on random draws, and is a bound with that probability.
    """

    value: float
    certificate: Arrays = field(default_factory=dict)
    confidence: float = 1.0


@dataclass(frozen=True)
class Bound(Method, ABC):
    """A theorem, in the problem's norm and horizon. The docstring states it with its hypotheses.

    A `lower` bound holds for every model of the budget and an `upper` bound for the best one. A `guide` is a rate
    with an unknown constant: only its slope is drawn. `source` is the theorem's id, such as "R1". The report draws
    the best bound of each side, and any other that is `always_drawn`.
    """

    kind: ClassVar[str] = "bound"
    side: ClassVar[Literal["lower", "upper", "guide"]]
    source: ClassVar[str]
    always_drawn: ClassVar[bool] = False

    @abstractmethod
    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        """The bound at `budget`; None where it says nothing. Share work across budgets with `problem.shared`."""

    def recheck(self, problem: Problem, budget: Budget, certificate: Arrays) -> float | None:
        """The value as `seqtheory verify` recomputes it. A bound that stores a certificate reads it here."""
        claim = self.evaluate(problem, budget)
        return claim.value if claim else None
