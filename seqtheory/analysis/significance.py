"""Whether one error is below another, allowing for seeds, test samples, enclosures and rounding."""

import math
from statistics import NormalDist, median

import scipy

from seqtheory.analysis.curves import Constant, Point

LEVEL = 0.05  # The customary chance of a false finding; here, of naming any winner among equals.
TIE = 1.05  # Errors within this factor tie, however certain: constructions differ by as much with the effort.
MIN_SEEDS = 5  # The fewest that all fall below their true median less often than LEVEL: 2^-5.
EXACT_PAIRS = 2500  # Above this many pairs of seeds the rank sum is close to normal, and its exact law is slow.


def ranges(point: Point, level: float) -> tuple[list[float], list[float]]:
    """The least and the most that each seed's true error can be, each at `level`. A diverged seed's is infinite."""
    z = NormalDist().inv_cdf(1 - level)
    lows, highs = [math.inf] * point.diverged, [math.inf] * point.diverged
    for row in point.rows:
        doubt = z * (row["error_se"] or 0.0) + row["floor"]
        least = row["error"] if row["error_low"] is None else row["error_low"]
        lows.append(max(least - doubt, row["lower"] or 0.0))
        highs.append(math.inf if row["from_below"] else row["error"] + doubt)
    return lows, highs


def beats(a: Point, b: Point, level: float) -> bool:
    """Whether a's median error is below b's by the factor TIE, and the seeds show the order at the one-sided `level`.

    Each seed of `a` counts at its most and each of `b` at its least. Seeds against seeds: Mann and Whitney's rank
    test. Seeds against a deterministic error: the sign test. A proven bound stands for all seeds of `b`.
    """
    (_, highs), (lows, _) = ranges(a, level), ranges(b, level)
    if not TIE * median(highs) < median(lows):
        return False
    if not a.is_random and (not b.is_random or TIE * highs[0] < (b.lower or 0.0)):
        return True
    if not (a.is_random and b.is_random):
        return _sign_test([high < low for high in highs for low in lows]) <= level
    if min(len(highs), len(lows)) < MIN_SEEDS:
        return False
    method = "exact" if len(highs) * len(lows) <= EXACT_PAIRS else "asymptotic"
    return bool(scipy.stats.mannwhitneyu(highs, lows, alternative="less", method=method).pvalue <= level)


def at_chance(point: Point, constant: Constant) -> bool:
    """Whether the median seed is not shown to be better than the best constant predictor."""
    lows, highs = ranges(point, LEVEL)
    return median(lows if point.from_below else highs) >= _better_than(constant)


def clears_chance(point: Point, constant: Constant) -> bool:
    """Whether every seed is better than the best constant predictor, or enough of them for the sign test."""
    better = [high < _better_than(constant) for high in ranges(point, LEVEL)[1]]
    return all(better) or _sign_test(better) <= LEVEL


def _better_than(constant: Constant) -> float:
    return (constant.error - NormalDist().inv_cdf(1 - LEVEL) * constant.se) / TIE


def _sign_test(successes: list[bool]) -> float:
    """The chance of at least this many successes, if each has the chance one half."""
    n = len(successes)
    return sum(math.comb(n, k) for k in range(sum(successes), n + 1)) / 2**n
