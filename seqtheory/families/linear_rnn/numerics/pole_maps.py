"""Parameterisations of a continuous-time pole by a real weight w (Wang and Li, StableSSM).

`pole(xp, w)` takes the array library, NumPy or torch, so that a description and its module share one formula.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array


class PoleMap(NamedTuple):
    """The pole of a weight, a weight for a pole in [-fastest, 0), and the sign of the move that raises the pole."""

    pole: Callable[[Any, Any], Any]
    weight: Callable[[Array], Array]
    uphill: Callable[[Array], Array]
    fastest: float = 40.0  # Where the map has no limit: a step then leaves 4e-18 of the state, which is rounding.


POLE_MAPS = {
    "direct": PoleMap(lambda xp, w: w, lambda pole: pole, np.ones_like),
    "exp": PoleMap(lambda xp, w: -xp.exp(w), lambda pole: np.log(-pole), lambda w: -np.ones_like(w)),
    "softplus": PoleMap(
        lambda xp, w: -xp.logaddexp(w, xp.zeros_like(w)),
        lambda pole: np.log(np.expm1(-pole)),
        lambda w: -np.ones_like(w),
    ),
    "best": PoleMap(
        lambda xp, w: -1 / (w * w + 0.1),
        lambda pole: np.sqrt(-1 / pole - 0.1),
        lambda w: np.copysign(1.0, w),
        fastest=10.0,
    ),
}
