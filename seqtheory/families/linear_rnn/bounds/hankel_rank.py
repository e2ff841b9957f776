"""R1 and R2: a Hankel section of a model with m states has rank at most m."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Claim
from seqtheory.core.problem import Problem
from seqtheory.families.linear_rnn.bounds.hypotheses import StateBound, Survey, rank_for, states_of
from seqtheory.numerics.arrays import Array

if TYPE_CHECKING:
    from seqtheory.families.linear_rnn.numerics.sketches.sections import Basis

FLAT = 0.01
WIDE_ROWS = {"standard": 256, "tight": 1024}
MAX_ROWS = 2048
WORK = 5e10


@dataclass(frozen=True)
class HankelRank(StateBound):
    """R1: l1 >= hinf >= sigma_{m+1}(H) for every Hankel section H within the horizon (Adamjan, Arov and Krein 1971).

    A section may start at any lag. In l1, the bounds of sections on disjoint lags add up.
    """

    side = "lower"
    source = "R1"
    norms = ("l1", "hinf")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        survey, states = Survey.of(problem), states_of(problem, budget)
        bases = survey.bases(0, states)
        values = [basis.missed(states).max(initial=0) - basis.section.slack for basis in bases]
        if problem.norm == "l1" and _is_flat(survey, bases[0], states):
            from seqtheory.families.linear_rnn.numerics.sketches.flat_spectra import tiled_bound

            side = -(-2 * (states + 1) // min(survey.taps.shape[1:]))
            values.append(tiled_bound(_affordable(survey, 4 * side), side, states))
        return Claim(survey.unit * max(0.0, *values))


@dataclass(frozen=True)
class WeightedHankel(StateBound):
    """R2: Eckart-Young on a Hankel section whose weights count no lag more than once.

    If sum_{i+j=s} a_i b_j <= 1 for all s, then l2^2 >= sum_{k>m} sigma_k(diag(sqrt a) H diag(sqrt b))^2 and
    l1 >= sum_{k>m} sigma_k(diag(a) H diag(b)) / min(inputs, outputs).
    """

    side = "lower"
    source = "R2"
    norms = ("l1", "l2")

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        survey, states = Survey.of(problem), states_of(problem, budget)
        if problem.norm == "l1":
            rank, fewest = rank_for(states), min(survey.taps.shape[1:])
            basis = survey.basis(survey.consecutive(2 * rank // fewest), 1, 2 * rank)
            return Claim(survey.unit * float(basis.missed(states).sum()) / fewest)
        bases = survey.bases(0.5, states)
        values = [float(np.linalg.norm(basis.missed(states))) - basis.section.slack for basis in bases]
        if _is_flat(survey, bases[0], states):
            from seqtheory.families.linear_rnn.numerics.sketches.flat_spectra import wide_squares

            wanted = max(WIDE_ROWS[problem.effort], 4 * rank_for(states))
            rows = max(1, min(min(wanted, MAX_ROWS) // survey.taps.shape[1], len(survey.taps) // 2))
            squares = problem.shared((self.name, rows), lambda: wide_squares(_affordable(survey, rows), rows))
            values.append(math.sqrt(squares[states:].sum()))
        return Claim(survey.unit * max(0.0, *values))


def _is_flat(survey: Survey, basis: "Basis", states: int) -> bool:
    """Whether the singular values past the computed ones seem to matter, and the effort allows looking for them."""
    missed = basis.missed(states)
    return survey.problem.effort != "fast" and len(missed) > 1 and missed[-1] > FLAT * basis.triplets.values[0]


def _affordable(survey: Survey, rows: int) -> Array:
    """The leading taps that hold the kernel, as far as a Gram matrix of this many block rows can be paid for."""
    affordable = int(WORK / (rows**2 * survey.taps[0].size * survey.taps.shape[1]))
    return survey.taps[: max(2 * rows, min(survey.support(1e-4) + rows, affordable))]
