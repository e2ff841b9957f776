"""Maurey's bound on a sample from an infinite-width network."""

import math
from dataclasses import dataclass
from typing import ClassVar

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.function import HasMixture, Mixture
from seqtheory.core.problem import Problem
from seqtheory.families.static.approximant import HasLayers
from seqtheory.families.static.bounds.piecewise import Side


def mixture_of(problem: Problem) -> Mixture | None:
    """The target as an infinite-width network of the architecture's units, if it is known to be one."""
    target, architecture = problem.target, problem.architecture
    if not (isinstance(target, HasMixture) and isinstance(architecture, HasLayers)):
        return None
    return problem.shared("mixture", lambda: target.mixture(architecture.activation))


def lacks_mixture(problem: Problem) -> str | None:
    """Why there is no such network; None if there is one."""
    return None if mixture_of(problem) else "needs a target that is an integral of the network's units"


@dataclass(frozen=True)
class Maurey(Bound):
    """Some N units have a squared L2 error of at most (V^2 E||g||^2 - ||f||^2) / N, the mean over random draws.

    It bounds the best model, in L2 and so in L1. A single draw may well exceed it.
    """

    side: ClassVar[Side] = "upper"
    source: ClassVar[str] = "S5"

    def declines(self, problem: Problem) -> str | None:
        return lacks_mixture(problem) or ("holds in l2 and l1 only" if problem.norm == "sup" else None)

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        mixture = mixture_of(problem)
        return Claim(mixture.deviation / math.sqrt(budget["width"])) if mixture else None
