"""N5: every block M[t:, :t] of a recurrence with n states has rank at most n. The proofs are in docs/mixers.md."""

from dataclasses import dataclass

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.problem import Problem
from seqtheory.families.mixers.architectures import unless_mixing
from seqtheory.families.mixers.numerics import blocks, overlap
from seqtheory.families.mixers.targets import scaled
from seqtheory.numerics.arrays import Arrays

ROUNDS = {"fast": 1, "standard": 3, "tight": 40}  # On attention heads, two more than three gain about 1%.


@dataclass(frozen=True)
class MixerBlocks(Bound):
    """l2^2 >= the sum of sum_{j>n} sigma_j^2 over a staircase of disjoint blocks; hinf >= sigma_{n+1}(A[t:, :t])."""

    side = "lower"
    source = "N5"

    def declines(self, problem: Problem) -> str | None:
        return unless_mixing(problem, "l2", "hinf")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        A, unit = scaled(problem.target)
        bound = blocks.staircase if problem.norm == "l2" else blocks.largest_block
        (values,) = problem.shared(self.name, lambda: bound(A))
        return Claim(unit * float(values[min(budget["width"], len(values) - 1)]))


@dataclass(frozen=True)
class MixerOverlap(Bound):
    """l2^2 >= the sum over cuts of sum_{j>n} min(sigma_j^2, level), where a cut passes on what is above its level."""

    side = "lower"
    source = "N5"

    def declines(self, problem: Problem) -> str | None:
        return unless_mixing(problem, "l2")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        A, _ = scaled(problem.target)
        certificate = {"levels": overlap.best_levels(A, budget["width"], ROUNDS[problem.effort])}
        return Claim(self.recheck(problem, budget, certificate), certificate)

    def recheck(self, problem: Problem, budget: Budget, certificate: Arrays) -> float:
        A, unit = scaled(problem.target)
        (values,) = overlap.certified(A, budget["width"], certificate["levels"])
        return unit * float(values[min(budget["width"], len(values) - 1)])
