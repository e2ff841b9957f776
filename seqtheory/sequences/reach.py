"""How long a run must be for a linear target to show its memory."""

import math

import numpy as np

from seqtheory.core.target import KernelTarget
from seqtheory.numerics.arrays import Array

SHORTEST_RUN = 256  # several times the memory of the default targets, and still cheap
LONGEST_RUN = 4096  # a rule of thumb: heavy tails would ask for more than recurrent models can afford
TAIL_ENTRIES = 2**24  # 128 MB


def reach(
    target: KernelTarget, share: float = 0.05, p: int = 2, shortest: int = SHORTEST_RUN, longest: int = LONGEST_RUN
) -> int:
    """The first of `shortest`, twice that, ..., `longest` lags whose proven lp tail is at most `share` of the whole.

    If there is none, `longest`.
    """
    lags, whole = shortest, target.tail(0, p)[1]
    while lags < longest and target.tail(lags, p)[1] > share * whole:
        lags *= 2
    return lags


def taps_from(target: KernelTarget, start: int, count: int) -> Array:
    """`count` taps from lag `start` on, or as many as TAIL_ENTRIES holds. Fewer only loosen a value from below."""
    return target.at(start + np.arange(min(count, math.ceil(TAIL_ENTRIES / math.prod(target.signature.channels)))))
