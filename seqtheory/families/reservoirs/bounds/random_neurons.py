"""The Monte Carlo rate of random neurons."""

from dataclasses import dataclass

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.problem import Problem
from seqtheory.core.target import Filter
from seqtheory.families.reservoirs.architectures.reservoir import Reservoir


@dataclass(frozen=True)
class RandomNeuronRate(Bound):
    """The slope width^(-1/2) of a readout on random neurons, in l2: a guide, not a bound.

    It is proven for smooth enough targets and weight distributions suited to them, with a constant that depends on
    both (Gonon, Grigoryeva and Ortega, arXiv:2002.05933). Neither hypothesis can be checked here, and an analytic
    target is often approached faster.
    """

    side = "guide"
    source = "V6"

    def declines(self, problem: Problem) -> str | None:
        architecture = problem.architecture
        if not (isinstance(architecture, Reservoir) and architecture.has_random_neurons):
            return "needs a reservoir with random neurons"
        return None if isinstance(problem.target, Filter) and problem.norm == "l2" else "needs a filter, in l2"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        return Claim(budget["width"] ** -0.5)
