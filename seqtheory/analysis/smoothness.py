"""Bernstein's converse: how smooth a function is, read off the rate at which series approximate it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from seqtheory.analysis.rates import POWER_LAW, fit_rate


class Smoothness(NamedTuple):
    """An estimate of the number of derivatives, in the Hoelder sense, with the range that `fit_rate` gives it."""

    order: float
    low: float
    high: float


def estimate_smoothness(
    widths: Sequence[float], errors: Sequence[float], floors: Sequence[float] | float = 0.0
) -> Smoothness | None:
    """The smoothness of a periodic function, from its least sup errors by trigonometric polynomials.

    If the errors are O(m^-a), the function has a derivatives (Bernstein; for whole a, in Zygmund's weaker sense).
    Errors that fall faster than any power give infinity, and errors that follow no law give None. Where both kinds of
    law fit, the range covers both. A finite ladder only estimates the rate, and so proves nothing.
    """
    half_dimensions = [width - 0.5 for width in widths]  # of the basis: errors are nearer a power of this than of m
    rate = fit_rate(half_dimensions, errors, floors)
    if rate is None:
        return None
    if rate.law == POWER_LAW:
        return Smoothness(rate.c, rate.low, math.inf if rate.rivals else rate.high)
    return Smoothness(math.inf, 0.0 if POWER_LAW in rate.rivals else math.inf, math.inf)
