"""What a model must miss in the worst case if it carries the past in a few numbers that depend on it continuously."""

from dataclasses import dataclass
from typing import Any

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.problem import Problem
from seqtheory.sequences.cuts.choice import spheres, without_spheres


@dataclass(frozen=True)
class ContinuousState(Bound):
    """N1: a continuous state of m numbers confuses two opposite pasts in any subspace of m + 1 dimensions.

    That is the theorem of Borsuk and Ulam. The model's futures then agree, and a linear target's differ by 2 H x, for a
    Hankel section H within the horizon. So hinf >= sigma_{m+1}(H), and l1 >= 1 / max_j sum_k |Z[j, k]| for a right
    inverse Z of m + 1 rows of H. Monotone cascades and Volterra series of order 2 inherit the latter in sup.
    """

    side = "lower"
    source = "N1"

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": "power_law", "architecture": "esn", "norm": "hinf"}

    def declines(self, problem: Problem) -> str | None:
        return without_spheres(problem)

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        state = problem.architecture.carried_state(budget, problem.target.signature)
        values = [sphere.value for sphere in spheres(problem, state)]
        return Claim(max(values)) if values else None
