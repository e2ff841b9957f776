"""Whether one error is below another, allowing for seeds, test samples, enclosures and rounding."""

import math
from collections.abc import Sequence
from statistics import NormalDist, median
from typing import Literal, NamedTuple

import scipy

from seqtheory.analysis.curves import Constant
from seqtheory.analysis.points import Point, Row, ceiling
from seqtheory.core.norm import STANDARD_ERRORS

LEVEL = 0.05  # The customary chance of a false finding; here, of naming any winner among equals.
TIE = 1.05  # Errors within this factor tie, however certain: constructions differ by as much with the effort.
MIN_SEEDS = 5  # The fewest that all fall below their true median less often than LEVEL: 2^-5.
EXACT_PAIRS = 2500  # Above this many pairs of seeds the rank sum is close to normal, and its exact law is slow.
PRECISE = 0.02  # A standard error of this share lets the luckiest of a hundred equals gain about the factor TIE.
CHANCE = AT_CHANCE, NO_BETTER, WORSE = "at chance", "no better than a constant", "worse than a constant"


class Yardstick(NamedTuple):
    """What some points may be picked by, and the score of each."""

    name: Literal["error", "validation error"]
    scores: list[float]


def yardstick(points: Sequence[Point]) -> Yardstick | None:
    """One measure for all the points, by which no lucky test sample picks among them; None if there is none.

    A recording's validation rows are the same for every model. Elsewhere a validation error is that of one training
    length and loss, and the error itself serves where sampling cannot change which is least, or hardly how low it is.
    """
    errors = [_score(point, point.errors) for point in points]
    best = points[errors.index(min(errors))]
    by_error = None if best.is_recorded or best.from_below else Yardstick("error", errors)
    others = (error - STANDARD_ERRORS * (p.se or 0.0) for p, error in zip(points, errors, strict=True) if p is not best)
    if by_error and all(min(errors) + STANDARD_ERRORS * (best.se or 0.0) <= low for low in others):
        return by_error
    protocols = {(point.rows[0].get("length"), point.rows[0].get("loss")) for point in points}
    if all(point.validation is not None for point in points) and (best.is_recorded or len(protocols) == 1):
        return Yardstick("validation error", [_score(p, [row["validation_error"] for row in p.rows]) for p in points])
    return by_error if best.at_floor or (best.se or 0.0) <= PRECISE * best.error else None


def _score(point: Point, errors: list[float]) -> float:
    """The median, with a diverged seed's error infinite; 0 if it is only rounding."""
    middle = median(errors + [math.inf] * point.diverged)
    return middle if middle > point.floor or point.from_below else 0.0


def ranges(point: Point, level: float) -> tuple[list[float], list[float]]:
    """The least and the most that each seed's true error can be, each at `level`. A diverged seed's is infinite.

    Seeds that went on from one stored model share its luck, and count as one.
    """
    z = NormalDist().inv_cdf(1 - level)
    lows, highs = [math.inf] * point.diverged, [math.inf] * point.diverged
    for rows in point.lineages:
        least, most = zip(*(_range(row, z) for row in rows), strict=True)
        lows.append(min(least))
        highs.append(max(most))
    return lows, highs


def _range(row: Row, z: float) -> tuple[float, float]:
    least = row["error"] - z * (row["error_se"] or 0.0)
    least = min(least, math.inf if row["error_low"] is None else row["error_low"])
    most = math.inf if row["from_below"] else ceiling(row, z) + row["floor"]
    return max(least - row["floor"], row["lower"] or 0.0), most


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


def against_chance(point: Point, constant: Constant) -> str | None:
    """One of CHANCE, unless the median error may be below the constant's by the factor TIE, as both were measured."""
    least = median(row["error"] if row["error_low"] is None else row["error_low"] for row in point.rows)
    if TIE * least < constant.error or point.at_floor:
        return None
    if point.error <= TIE * constant.error:
        return NO_BETTER if point.from_below else AT_CHANCE
    return WORSE if median(ranges(point, LEVEL)[0]) > constant.error else NO_BETTER


def clears_chance(point: Point, constant: Constant) -> bool:
    """Whether every seed is better than the best constant predictor, or enough of them for the sign test."""
    needed = (constant.error - NormalDist().inv_cdf(1 - LEVEL) * constant.se) / TIE
    better = [high < needed for high in ranges(point, LEVEL)[1]]
    return all(better) or _sign_test(better) <= LEVEL


def _sign_test(successes: list[bool]) -> float:
    """The chance of at least this many successes, if each has the chance one half."""
    n = len(successes)
    return sum(math.comb(n, k) for k in range(sum(successes), n + 1)) / 2**n
