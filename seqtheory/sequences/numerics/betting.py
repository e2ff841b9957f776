"""A lower confidence bound on the mean of nonnegative variables, whatever their distribution."""

import math

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array

STAKE = 0.9  # At 1 this is Markov's inequality on the product: about 3% better at best, and undone by a single zero.


def least_mean(samples: Array, risk: float) -> float:
    """A value that the average of the samples' expectations exceeds, with probability at least 1 - risk.

    The samples X_j are independent and nonnegative. At that average, mu, the product of 1 - STAKE + STAKE X_j / mu has
    an expectation of at most 1, so by Markov's inequality it reaches 1 / risk with probability at most `risk`. The
    product falls as mu grows, and the value is the mu at which it is 1 / risk.
    """
    mean = float(samples.mean())
    if not mean > 0:
        return 0.0

    def evidence(logarithm: float) -> float:
        return float(np.log1p(STAKE * (samples / mean * math.exp(-logarithm) - 1)).sum()) + math.log(risk)

    smallest, tolerance = -200.0, 1e-12  # of the logarithm of the value over the samples' mean
    if evidence(smallest) <= 0:
        return 0.0
    return mean * math.exp(scipy.optimize.brentq(evidence, smallest, 0.0, xtol=tolerance) - 4 * tolerance)
