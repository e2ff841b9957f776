"""R4: the error of balanced truncation."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Claim
from seqtheory.core.expansion import HasRealisation
from seqtheory.core.problem import Problem
from seqtheory.families.linear_rnn.architectures.dense import LinearRNN
from seqtheory.families.linear_rnn.bounds.hypotheses import StateBound, Survey, rank_for, states_of
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import EPSILON

ROWS = {"fast": 48, "standard": 128, "tight": 1024}
"""The size of the Hankel matrix that is factorised whole."""

LONG_ROWS = 2**11
"""From effort=standard on, one this large is factorised in part too, where the kernel dies out within it."""

DIED_OUT = 1e-6
MAX_SYSTEM_STATES = 1024
GRAMIAN_ACCURACY = 1e-9


@dataclass(frozen=True)
class BalancedTruncation(StateBound):
    """R4: balanced truncation of the first n lags (Moore 1981; Al-Saggaf and Franklin 1987).

    Let S_m = sum_{k>m} sigma_k of their zero-padded Hankel matrix. Then l1 <= (8m + 2) S_m +
    tail_1(n) and l2 <= 2 S_m sqrt(min(inputs, outputs)) + tail_2(n); over all lags, hinf <= 2 S_m + tail_1(n).
    If n min(inputs, outputs) <= m, nothing is truncated, and the model is a shift register. For a state-space
    target, n may be infinite.
    """

    side = "upper"
    source = "R4"

    def declines(self, problem: Problem) -> str | None:
        if not isinstance(problem.architecture, LinearRNN):
            return "needs an architecture that holds every stable linear system"
        return super().declines(problem)

    def evaluate(self, problem: Problem, budget: Budget) -> Claim:
        survey, states = Survey.of(problem), states_of(problem, budget)
        fewest, most = sorted(survey.taps.shape[1:])
        rank, life = rank_for(states), survey.support(DIED_OUT)
        short = max(ROWS[problem.effort], min(2 * rank, ROWS["tight"]))
        cuts = [(max(1, short // most), max(short, most))]
        if problem.effort != "fast" and short < life * most <= LONG_ROWS and life < len(survey.taps):
            cuts.append((min(2 * life, survey.support(DIED_OUT**2)), rank))
        errors = [problem.shared((self.name, cut), partial(_cut_errors, survey, *cut)) for cut in cuts]
        if problem.effort != "fast":
            errors.append(problem.shared(self.name, partial(_whole_errors, survey)))
        best = np.concatenate([each[: states + 1] for each in errors]).min()
        return Claim(survey.unit * float(min(best, survey.tail(states // fewest, survey.p))))


def _errors(survey: Survey, dropped: Array) -> Array:
    """The bound at each order m from S_m, tail aside."""
    if survey.problem.norm == "l2":
        return 2 * math.sqrt(min(survey.taps.shape[1:])) * dropped
    if survey.problem.norm == "hinf" and survey.problem.horizon == "all":
        return 2 * dropped
    return (8 * np.arange(len(dropped)) + 2) * dropped


def _cut_errors(survey: Survey, lags: int, rank: int) -> Array:
    """The bound for the first `lags` lags at each order up to `rank`."""
    taps = survey.taps[:lags]
    taps = taps[: np.flatnonzero(taps.any(axis=(1, 2))).max(initial=0) + 1]
    return _errors(survey, _dropped(taps, rank)) + survey.tail(len(taps), survey.p)


def _whole_errors(survey: Survey) -> Array:
    """The bound for all lags at once, at every order, if the target is a small stable system."""
    from seqtheory.numerics.systems.system_tail import LinearSystem

    target = survey.target
    system = LinearSystem(*target.realisation()) if isinstance(target, HasRealisation) else None
    if system is None or len(system.W) > MAX_SYSTEM_STATES or math.isinf(target.tail(0, 2)[1]):
        return np.empty(0)
    values = system.hankel_singular_values() / survey.unit
    return _errors(survey, _sums_from(values) + GRAMIAN_ACCURACY * values[0])


def _sums_from(values: Array) -> Array:
    return np.append(np.cumsum(values[::-1])[::-1], 0.0)


def _dropped(taps: Array, rank: int) -> Array:
    """Overestimates of S_0..S_rank. What a partial SVD leaves is bounded through its known Frobenius norm."""
    from seqtheory.numerics.systems.hankel import Hankel

    matrix = Hankel(taps, len(taps), len(taps))
    size, precision = min(matrix.shape), (sum(matrix.shape) + 8) * EPSILON
    values = np.linalg.svdvals(matrix.dense()) if size <= rank else matrix.svd(rank).values
    squares = np.arange(1, len(taps) + 1) @ np.sum(taps**2, axis=(1, 2))
    rest = math.sqrt(size * max(squares * (1 + precision) - values @ values, 0)) if size > rank else 0.0
    return rest + _sums_from(values + precision * values[0])
