"""Estimates of how smooth a kernel of continuous time is, and how fast it decays."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array

MAX_ALPHA = 4  # Finite differences in float64 cannot tell more derivatives apart.
_FADED = 1e-12  # The envelope is followed until it nears rounding.
_POINTS = 2**16  # Even at a stride of 16, over a hundred points to each factor e of that decay.


class Regularity(NamedTuple):
    """For each k <= alpha, every entry of the kernel has |rho^(k)(t)| <= gamma beta^(k+1) exp(-beta t)."""

    alpha: int
    beta: float
    gamma: float


def regularity_of(kernel: Callable[[Array], Array], step: float, known: float) -> Regularity | None:
    """The constants of `kernel`, a map from times to (times, outputs, inputs); None unless it decays exponentially.

    Any beta below the rate of decay is admissible, and half of it is taken. `step` is a time that resolves the kernel,
    and no time past `known` is read.
    """
    decay = _decay(kernel, step, known)
    if decay is None:
        return None
    duration, rate = decay
    times = np.linspace(0, duration, _POINTS + 1)
    values, beta = kernel(times), rate / 2
    alpha, gamma = _smoothness(values), 0.0
    for order in range(alpha + 1):
        stride = 4 ** min(order, 2)  # Longer for higher orders, whose differences magnify rounding.
        derivative = _differences(values, order, stride) / (stride * times[1] * beta) ** order
        middles = times[: len(derivative)] + order * stride * times[1] / 2
        gamma = max(gamma, float((derivative * np.exp(beta * middles)).max()) / beta)
    return Regularity(alpha, beta, gamma)


def _decay(kernel: Callable[[Array], Array], step: float, known: float) -> tuple[float, float] | None:
    """When the envelope has faded, and its rate of decay: the least of its mean rate and its last."""
    times = np.r_[np.arange(1024), np.geomspace(1024, 2**24, 2**14)] * step  # Every step, then 0.06% apart.
    times = times[times <= known]
    envelope = np.maximum.accumulate(np.abs(kernel(times)).max(axis=(1, 2))[::-1])[::-1]
    last = envelope[np.searchsorted(times, 0.8 * times[-1])]  # The last fifth, lest a zero pass for decay.
    if not last < envelope[0] * (_FADED if math.isinf(known) else 0.1):
        return None
    fall = max(_FADED, last / envelope[0])
    levels = envelope[0] * fall ** np.array([1 / 3, 2 / 3, 1])
    early, late, end = times[np.searchsorted(-envelope, -levels)]
    # An exponential takes equal times to fall by equal factors, give or take a half. A power law takes ever longer.
    if end - late > 1.5 * (late - early) + 2 * step:
        return None
    return float(end), -math.log(fall) / float(max(end, 3 * (end - late)))


def _smoothness(values: Array) -> int:
    """With alpha bounded derivatives and no more, high differences shrink like the stride to the power alpha."""
    fine, coarse = (_differences(values, MAX_ALPHA + 2, stride).max() for stride in (4, 16))
    if fine <= 1e-13 * np.abs(values).max():  # Only rounding is left.
        return MAX_ALPHA
    return int(np.clip(math.log(coarse / fine, 4) + 0.25, 0, MAX_ALPHA))  # A power just short of k counts as k.


def _differences(values: Array, order: int, stride: int) -> Array:
    """The largest entry, at each time, of the forward difference of that order."""
    for _ in range(order):
        values = values[stride:] - values[:-stride]
    return np.abs(values).max(axis=(1, 2))
