"""How far a nonlinear recurrence can be from its linearisation. docs/recurrent.md has the proof."""

import math
from typing import NamedTuple

import numpy as np

from seqtheory.core.linearisation import Linearisation
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.state_space import BLOWN_UP, NEGLIGIBLE
from seqtheory.numerics.tap_norms import EPSILON, tap_norm, unit_of

MARGIN = 2  # On each gain, for the rounding in the powers of W.
SENSITIVITY = 0.1  # The share by which rounding W may move a gain, for that margin to cover it.
LEAST_ROOM = 2.0**-20  # Of the largest: a state that no input reaches still needs room for the remainder.
LONGEST = 2.0**64  # Steps. By then every pole that float64 can tell from 1 has died out.
SETTLED = 2.0**16  # Steps: the longest run that a norm samples.
TIME_CONSTANTS = 32  # In which a mode's share of the mean square falls below float64's rounding.
UNDERFLOW = 745  # exp(-745) is the smallest float64.


class Distance(NamedTuple):
    """A bound on the norm of a model's output less its linearisation's, and the scale of the rounding at its level."""

    bound: float
    rounding: float


@np.errstate(over="ignore", invalid="ignore")
def distance(model: Linearisation, norm: str, steps: float) -> Distance | None:
    """The distance in l1, hinf or l2 on runs of `steps`, which may be infinite. None if no bound can be proven."""
    (W, U, C), E = model.system, model.E
    first_step = row_gains(W, U, 1)
    if not tap_norm(model.remainder(first_step, 1.0), 2) <= tap_norm(first_step, 2):
        return None  # Most trained models end here, before any costly work.
    from_remainder = row_gains(W, E, steps)
    if not EPSILON * np.linalg.norm(W, 2) * from_remainder.max() <= SENSITIVITY:
        return None
    # An endless Gaussian input leaves any radius, so all lags are a run in which the linear system has settled.
    settled = max(SETTLED, TIME_CONSTANTS * from_remainder.max())
    radius = _gaussian_radius(model, steps if steps < math.inf else settled) if norm == "l2" else 1.0
    box = state_box(W, U, radius, steps)
    remainder, share = model.remainder(box, radius), math.sqrt(2 * len(W))
    if not (from_remainder * tap_norm(remainder, 2) <= box / (2 * share)).all():
        return None
    peak = float(row_gains(W.T, C.T, steps) @ np.abs(E) @ remainder)
    # Under white input the roundings of different steps are independent, and add in squares.
    rounding = EPSILON * float(row_gains(W.T, C.T, steps, 2 if norm == "l2" else 1) @ np.abs(E) @ np.abs(model.level))
    if norm != "hinf":
        return Distance(peak + model.offset, rounding)
    lasting = min(math.sqrt(steps), 2 + share) if model.rests else math.sqrt(steps)
    energy = (peak and peak * lasting) + (model.offset and model.offset * math.sqrt(steps))
    return Distance(energy, rounding)


def state_box(W: Array, U: Array, radius: float, steps: float) -> Array:
    """At least twice the size that each linear state reaches under inputs |x(t)| <= radius."""
    gains = row_gains(W, U, steps)
    return 2 * radius * np.maximum(gains, LEAST_ROOM * gains.max())


def row_gains(W: Array, U: Array, steps: float, p: int = 1) -> Array:
    """For each i, a bound on the lp norm over t < steps of the length of row i of W^t U; infinite if that diverges.

    For p = 1 it is Cauchy-Schwarz on each block of lags from N to 2N. F F' is the Gramian of the first N lags.
    """
    unit = unit_of(U)
    F, power, lags = U / unit, W, 1.0
    total = np.linalg.norm(F, axis=1)
    while lags < steps and np.abs(power).max() > NEGLIGIBLE:
        if lags > LONGEST or not max(np.abs(power).max(), total.max()) < BLOWN_UP:
            return np.full(len(W), math.inf)
        block = power @ F
        sizes = np.linalg.norm(block, axis=1)
        total = total + math.sqrt(lags) * sizes if p == 1 else np.hypot(total, sizes)
        F = np.linalg.qr(np.hstack([F, block]).T, mode="r").T
        power, lags = power @ power, 2 * lags
    return MARGIN * unit * total


def _gaussian_radius(model: Linearisation, steps: float) -> float:
    """A radius such that runs with a larger standard normal input add less to the RMS distance than any float64."""
    W, U, C = model.system
    linear = tap_norm(C, 2) * tap_norm(row_gains(W, U, steps), 2)
    inputs, log_gain = U.shape[1], np.logaddexp(model.log_growth(steps), math.log1p(linear))
    exponent = log_gain + math.log(steps) / 2 + math.log(1 + math.sqrt(inputs + 2)) + UNDERFLOW
    return math.sqrt(inputs) + math.sqrt(8 * exponent)
