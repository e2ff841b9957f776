"""How well independent sequences determine an error rate, when the answers within one may depend on each other."""

import math

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array

STAKES = np.array([1, 0.9, 0.7, 0.5, 0.3, 0.15, 0.07, 0.03, 0.01])
"""Shares of the capital to bet. Steady results call for a large one, and noisy ones for a small one."""


def standard_error(wrong: Array, scored: Array) -> float:
    """Of wrong.sum() / scored.sum(), from each sequence's counts of mistakes and of answers."""
    residuals = wrong - scored * (wrong.sum() / scored.sum())
    return float(residuals.std(ddof=1) / math.sqrt(len(wrong)) / scored.mean())


def binomial_interval(wrong: Array, scored: Array, confidence: float) -> tuple[float, float]:
    """Clopper and Pearson's interval, for the number of independent answers that would give the same variance.

    That number is kept between those of the sequences and of the answers. Where the results do not vary, as with no
    mistakes, they say nothing of the dependence, and a sequence counts as one answer. The upper end is never below
    that of no mistakes.
    """
    rate, variance = wrong.sum() / scored.sum(), standard_error(wrong, scored) ** 2
    sequences = np.count_nonzero(scored)
    trials = np.clip(rate * (1 - rate) / variance, sequences, scored.sum()) if variance else sequences
    mistakes, tail = rate * trials, (1 - confidence) / 2
    low = scipy.special.betaincinv(mistakes, trials - mistakes + 1, tail) if rate > 0 else 0.0
    high = scipy.special.betaincinv(mistakes + 1, trials - mistakes, 1 - tail) if rate < 1 else 1.0
    unseen = 1 - tail ** (1 / sequences)  # The share of sequences that may be all wrong, with none of them drawn.
    return float(low), float(max(high, unseen))


def upper_limit(wrong: Array, scored: Array, most: int, risk: float) -> float:
    """A rate that the true one exceeds with probability at most `risk`. No sequence has over `most` answers.

    If the rate is r, then (r scored - wrong) / (most (1 - r)) has the mean 0 and is at least -1. Betting a share of
    one's capital on it, sequence after sequence, is a fair game, so by Ville's inequality the capital reaches 1 / risk
    with probability at most `risk`. That holds for any dependence within a sequence, and any rule for when to stop.
    """
    (mistakes, answers), repeats = np.unique([wrong, scored], axis=1, return_counts=True)

    def excess(rate: float) -> float:
        gains = np.maximum((rate * answers - mistakes) / (most * (1 - rate)), -1)
        with np.errstate(divide="ignore"):
            capitals = np.log1p(STAKES[:, None] * gains) @ repeats
        return float(scipy.special.logsumexp(capitals, b=1 / len(STAKES)) + math.log(risk))

    seen, highest = float(wrong.sum() / scored.sum()), 1 - 1e-12
    if seen >= highest or excess(highest) <= 0:
        return 1.0
    return float(scipy.optimize.brentq(excess, seen, highest))
