"""Monte Carlo estimates of an Lp norm, with standard errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array


class Estimate(NamedTuple):
    """A value and its standard error."""

    value: float
    se: float


def power_mean(sizes: Array, p: float, paired: Array | None = None) -> Estimate:
    """(E sizes[:, -1]^p)^(1/p) from independent rows (runs, steps), with the delta method's standard error.

    Let paired[i] be distributed as a random entry of row i. Then mean(row^p) - paired^p has mean 0, and adding it
    keeps the estimate unbiased. Where `paired` is close to the last entry, this trades one sample a row for the row's
    mean. It is used where it lowers the variance. Steps may be correlated in any way: each row counts once.
    The entries may be spread evenly over the rows, in order, so that variance is taken between neighbouring rows.
    """
    scale = sizes[:, -1].max()
    if not 0 < scale < np.inf:
        return Estimate(float(scale), 0.0)
    samples = (sizes[:, -1] / scale) ** p
    variance = samples.var(ddof=1)
    if paired is not None:
        with np.errstate(over="ignore", invalid="ignore"):  # Earlier steps may err far more than the last.
            controlled = ((sizes / scale) ** p).mean(axis=1) + (samples - (paired / scale) ** p)
            between = np.mean(np.diff(controlled) ** 2) / 2
            if controlled.mean() > 0 and between < variance:
                samples, variance = controlled, between
    mean = samples.mean()
    value = scale * mean ** (1 / p)
    return Estimate(float(value), float(value / p * np.sqrt(variance / len(samples)) / mean))


def pooled_power_mean(sizes: Array, p: float) -> Estimate:
    """(E mean(row^p))^(1/p) from independent rows (runs, steps). Each row counts once."""
    scale = sizes.max()
    if not 0 < scale < np.inf:
        return Estimate(float(scale), 0.0)
    rows = scale * ((sizes / scale) ** p).mean(axis=1, keepdims=True) ** (1 / p)
    return power_mean(rows, p)


def largest(estimates: Sequence[Estimate], margin: float) -> Estimate:
    """The largest of several quantities, whose estimates may be correlated in any way.

    The largest estimate need not be that of the largest quantity. So its standard error is widened, until `margin` of
    them reach as high as those of any other estimate. Where two quantities tie, the value is too high on average by
    0.4 deviations of their difference, which is at most 0.8 of the larger standard error; no estimate avoids that.
    """
    value = float(np.max([estimate.value for estimate in estimates]))
    if not np.isfinite(value):
        return Estimate(value, 0.0)
    return Estimate(value, max(se - (value - other) / margin for other, se in estimates))
