"""What is known of linear RNNs in continuous time: R1 and R3 through sampling, and the rate R6."""

from abc import ABC
from dataclasses import dataclass
from typing import ClassVar, cast

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.continuous import ContinuousKernel
from seqtheory.core.problem import Problem
from seqtheory.families.continuous.architectures import sampled_problem, why_not_continuous
from seqtheory.families.linear_rnn.bounds import hankel_rank, sketch
from seqtheory.numerics.arrays import Arrays


@dataclass(frozen=True)
class SampledBound(Bound, ABC):
    """An l1 lower bound on the sampled problem, which also bounds the continuous L1 error.

    The steps' integrals of C exp(Wt) U are the kernel of a discrete system with as many states, and the norm of an
    integral is at most the integral of the norm. Upper bounds do not carry over.
    """

    side = "lower"
    discrete: ClassVar[Bound]

    def declines(self, problem: Problem) -> str | None:
        return why_not_continuous(problem) or self.discrete.declines(sampled_problem(problem))

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        return self.discrete.evaluate(sampled_problem(problem), budget)

    def recheck(self, problem: Problem, budget: Budget, certificate: Arrays) -> float | None:
        return self.discrete.recheck(sampled_problem(problem), budget, certificate)


@dataclass(frozen=True)
class SampledHankelRank(SampledBound):
    """R1 in continuous time: L1 >= sigma_{m+1} of a Hankel section of the kernel's integrals over steps."""

    source = "R1"
    discrete = hankel_rank.HankelRank()
    revision = discrete.revision


@dataclass(frozen=True)
class SampledHankelSketch(SampledBound):
    """R3 in continuous time: the sketch bound on the kernel's integrals over steps."""

    source = "R3"
    discrete = sketch.HankelSketch()
    revision = discrete.revision


@dataclass(frozen=True)
class SmoothnessRate(Bound):
    """R6: L1 <= C(alpha) gamma d / (beta m^alpha) for a smooth kernel that decays exponentially (Li et al. 2021).

    C(alpha) is unknown, so this is a slope and no bound. d counts the kernel's entries.
    """

    side = "guide"
    source = "R6"

    def declines(self, problem: Problem) -> str | None:
        if reason := why_not_continuous(problem):
            return reason
        regularity = cast(ContinuousKernel, problem.target).regularity
        return None if regularity and regularity.alpha else "needs a continuous kernel that decays exponentially"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        target = cast(ContinuousKernel, problem.target)
        assert target.regularity
        alpha, beta, gamma = target.regularity
        entries = target.signature.inputs * target.signature.outputs
        return Claim(gamma * entries / (beta * budget["width"] ** alpha))
