"""Which law an error curve approaches, and with what constant.

A law is asymptotic, and a ladder is short: against a straight line, the residuals of most curves are curvature, not
noise. So only the upper half of the ladder is fitted, with the lower-order term that bends it:

    log error = a - c f(m) + b g(m),        where g / f -> 0.

The form of g is unknown, so c gets a range over several forms. That range is no confidence interval.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.analysis.curves import Curve
from seqtheory.core.rounding import BITS
from seqtheory.numerics.arrays import Array

Term = Callable[[Array], Array]

POWER_LAW = "m^-c"
LAWS: dict[str, Term] = {POWER_LAW: np.log, "exp(-c m)": lambda m: m, "exp(-c sqrt m)": np.sqrt}
"""Each law's f: log(error) tends to a straight line against it."""

CORRECTIONS: dict[str, tuple[Term, ...]] = {
    POWER_LAW: (lambda m: 1 / m, lambda m: m**-0.5, lambda m: np.log1p(np.log1p(m))),
    "exp(-c m)": (np.log, np.sqrt),
    "exp(-c sqrt m)": (np.log, lambda m: m**-0.5),
}
"""The forms of g for each law. The first gives the estimate of c: a shift of m in a power law, else a factor m^k.

The others stand for a slower second term, a logarithmic factor, a stretched exponential factor, and a shift.
"""

MIN_POINTS = 4  # three coefficients, and one residual to judge them by
USUAL_POINTS = 5  # fitted where the ladder has them: with one residual, a chance fit is common
MIN_FALL = 1.5  # a factor, over the fitted points; a curve that falls less shows nothing of its asymptote
MIN_EXPLAINED = 0.9  # share of the variance of log(error); a step or a stall leaves more unexplained
MAX_OVERSHOOT = 1e3  # an error this far below its law is an exact solution, which has no rate
MAX_CORRECTION = 0.5  # of the leading term's fall over the last step; beyond that, the law does not lead
PENALTY = 2.0  # on a corrected fit's residuals; without it, noise and stairs choose the law
DECISIVE = 5.0  # a law is ruled out if its residuals are this many times the best one's; set on simulated curves
ROUNDING = 1e-12  # of log(error); smaller residuals do not tell fits apart
QUANTILE = 0.975  # of Student's t, for the scatter about each fit


class Rate(NamedTuple):
    """A law, with an estimate of c and a range for it. `rivals` are the laws that these points cannot rule out.

    Called, it gives the law without its correction, through the last of the fitted `budgets`.
    """

    law: str
    c: float
    low: float
    high: float
    intercept: float
    rivals: tuple[str, ...]
    budgets: tuple[float, ...]

    def __call__(self, m: Array) -> Array:
        return np.exp(self.intercept - self.c * LAWS[self.law](m))

    def __str__(self) -> str:
        rivals = f"; {' or '.join(self.rivals)} fits too" if self.rivals else ""
        return f"{self.law} with c near {self.c:.3g} (estimates range from {self.low:.3g} to {self.high:.3g}{rivals})"


class _Fit(NamedTuple):
    c: float
    margin: float  # Student's, of c
    scatter: float  # the residuals' standard deviation
    leads: bool  # whether the error falls, and mostly by the law's own term


def fit_rate(budgets: Sequence[float], errors: Sequence[float], floors: Sequence[float] | float = 0.0) -> Rate | None:
    """The law that fits the upper half of the ladder best, on the points before the first one at the floor.

    None with fewer than four such points, if they fall by less than a third, if the range of c reaches 0 (they may be
    levelling off), if the law explains under 90% of their variance, or if they drop to the floor far below the law.
    """
    columns = np.array(np.broadcast_arrays(budgets, errors, floors), dtype=float)
    ladder, measured, floor = columns[:, np.argsort(columns[0])]
    above = np.logical_and.accumulate((measured > floor) & np.isfinite(measured))
    m, y = _upper_half(ladder[above], np.log(measured[above]))
    if len(m) < MIN_POINTS or y[0] - y[-1] < np.log(MIN_FALL):
        return None
    scatters = {law: _least_scatter(law, m, y) for law in LAWS}
    law = min(LAWS, key=scatters.__getitem__)
    c, low, high = _constant(law, m, y)
    explained = np.corrcoef(LAWS[law](m), y)[0, 1] ** 2
    if low <= 0 or explained < MIN_EXPLAINED:
        return None
    rivals = tuple(other for other in LAWS if other != law and scatters[other] < DECISIVE * scatters[law])
    rate = Rate(law, c, low, high, float(y[-1] + c * LAWS[law](m)[-1]), rivals, tuple(m.tolist()))
    later = ladder >= m[-1]
    cliff = rate(ladder[later]) > MAX_OVERSHOOT * np.maximum(measured, floor)[later]
    return None if cliff.any() else rate


def rate_of(curve: Curve) -> Rate | None:
    """The law of a curve, on the budgets below the first at which a trial diverged."""
    if curve.task.is_rate or curve.axis == BITS:  # These end in a cliff, or in the unrounded error.
        return None
    limit = min((row[curve.axis] for row in curve.diverged), default=np.inf)
    points = [point for point in curve.points if point.x < limit]
    return fit_rate([p.x for p in points], [p.error for p in points], [p.floor for p in points])


def _upper_half(m: Array, y: Array) -> tuple[Array, Array]:
    """The points in the upper half of the range of log m, or the last few if those are more."""
    count = max(USUAL_POINTS, int(np.sum(m**2 >= m[:1] * m[-1:])))
    return m[-count:], y[-count:]


def _least_scatter(law: str, m: Array, y: Array) -> float:
    """How well a law fits: as a straight line, or with a correction that earns its coefficient."""
    corrected = [_fit(m, y, LAWS[law], term) for term in CORRECTIONS[law]]
    return min(_fit(m, y, LAWS[law]).scatter, *(PENALTY * fit.scatter if fit.leads else np.inf for fit in corrected))


def _constant(law: str, m: Array, y: Array) -> tuple[float, float, float]:
    """The estimate of c, and its range: over the forms of g that fit, and as far as the correction moved it."""
    line = _fit(m, y, LAWS[law])
    usual, *others = (_fit(m, y, LAWS[law], term) for term in CORRECTIONS[law])
    c = usual.c if usual.leads and usual.scatter < line.scatter else line.c
    ends = [fit.c + side * fit.margin for fit in (line, usual) for side in (-1, 1)]
    ends += [fit.c for fit in others if fit.scatter < DECISIVE * usual.scatter]
    ends.append(2 * c - line.c)
    return c, min(ends), max(ends)


def _fit(m: Array, y: Array, leading: Term, *corrections: Term) -> _Fit:
    """Least squares for y = a - c leading(m) + b correction(m)."""
    terms = np.column_stack([-leading(m), *(correction(m) for correction in corrections)])
    terms -= terms.mean(axis=0)
    inverse = np.linalg.pinv(terms)
    coefficients = inverse @ (y - y.mean())
    freedom = len(m) - 1 - len(coefficients)
    residuals = y - y.mean() - terms @ coefficients
    scatter = max(float(np.sqrt(residuals @ residuals / freedom)), ROUNDING)
    margin = scipy.special.stdtrit(freedom, QUANTILE) * scatter * np.linalg.norm(inverse[0])
    falls = coefficients * (terms[-2] - terms[-1])
    leads = np.abs(falls[1:]).sum() < MAX_CORRECTION * falls[0]
    return _Fit(float(coefficients[0]), float(margin), scatter, bool(leads))
