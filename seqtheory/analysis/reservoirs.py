"""What can be said of fitted reservoirs: their states, their memory capacity, and the distance between two."""

import numpy as np

from seqtheory.core.errors import InputError
from seqtheory.core.laws import Gaussian, InputLaw
from seqtheory.core.model import Model
from seqtheory.families.reservoirs.architectures.reservoir import Reservoir
from seqtheory.families.reservoirs.numerics.dynamics import Dynamics
from seqtheory.families.reservoirs.numerics.internal_approximation import Closeness, closeness
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.least_squares import Regression

CAPACITY_STEPS = 2**15  # A share is then within about a percent.
MAX_CAPACITY_VALUES = 2**28  # The lagged inputs of all steps: 2 GB.


def states(model: Model, x: Array) -> Array:
    """The states (batch, time, width) that the inputs x (batch, time, inputs) lead to from rest."""
    dynamics, x = _dynamics(model), np.asarray(x, float)
    if x.ndim != 3 or x.shape[2] != model.signature.inputs or not x.size:
        raise InputError(f"Expected inputs of shape (batch, time, {model.signature.inputs}), not {x.shape}.")
    return dynamics.run(_standardised(model, x), np.tile(model.weights["rest"], (len(x), 1)))


def memory_capacity(model: Model, lags: int | None = None, law: InputLaw | None = None, seed: int = 0) -> Array:
    """For each lag s, the share of the variance of x(t-s) that a linear readout of the state explains.

    Shares are summed over the inputs, which are i.i.d. from `law` (by default Gaussian; standardised units). Their
    sum over all lags is at most the width (Jaeger 2002). Each is an adjusted R^2, so that noise does not add up over
    lags; it may be slightly negative. By default the lags run to four times the width, and to at least 64.
    """
    dynamics, inputs, law = _dynamics(model), model.signature.inputs, law or Gaussian()
    lags = max(64, 4 * dynamics.units) if lags is None else lags
    steps = max(CAPACITY_STEPS, 16 * dynamics.units)  # Sixteen rows to a weight.
    limit = MAX_CAPACITY_VALUES // (steps * inputs)
    if not 1 <= lags <= limit:
        raise InputError(f"lags={lags}: expected 1 to {limit:,} for this reservoir.")
    if law.iid_moments is None:
        raise InputError(f"Memory capacity needs i.i.d. inputs, and {law.label} is not. Use gaussian or uniform.")
    x = law.draw(np.random.default_rng(seed), (1, lags + steps, inputs))
    centred = (x[0, 1:] - law.iid_moments.mean) / law.iid_moments.deviation
    past = np.lib.stride_tricks.sliding_window_view(centred, lags, axis=0)[..., ::-1]
    regression, squares = Regression(dynamics.units, inputs * lags), np.zeros(inputs * lags)
    for (_, span), h in dynamics.blocks(x[:, lags:], dynamics.after(x[:, :lags], model.weights["rest"])):
        delayed = past[span].reshape(-1, inputs * lags)
        if not np.isfinite(h).all():
            raise InputError(f"The states overflow under the law {law.label}. Give the law of the model's target.")
        regression.add(h[0], delayed)
        squares += np.einsum("ts,ts->s", delayed, delayed)
    explained = np.sum(regression.Z[1:] ** 2, axis=0) / (squares - regression.Z[0] ** 2)
    adjusted = 1 - (1 - explained) * (steps - 1) / (steps - 1 - dynamics.units)
    return adjusted.reshape(inputs, lags).sum(axis=0)


def internal_approximation(model: Model, other: Model, low: float = -1.0, high: float = 1.0) -> Closeness:
    """V5 for two reservoirs of one family and size, on inputs with entries in [low, high].

    Its `bound` is on the distance of their states. For a shared linear readout, multiply it by the norm of C.
    """

    one, two = _dynamics(model), _dynamics(other)
    if not low <= high:
        raise InputError(f"low={low} must not exceed high={high}.")
    ends, others = (_standardised(each, np.array([[low], [high]])) for each in (model, other))
    if one.units == two.units and model.signature.inputs == other.signature.inputs and np.array_equal(ends, others):
        starts = np.array([model.weights["rest"], other.weights["rest"]])
        if found := closeness(one, two, starts, ends.min(), ends.max()):
            return found
    raise InputError("V5 compares reservoirs of one family and width, which read the same inputs in the same units.")


def _dynamics(model: Model) -> Dynamics:
    if not isinstance(model.architecture, Reservoir):
        raise InputError(f"{model.architecture.label} is not a reservoir.")
    return model.architecture.dynamics(model.weights)


def _standardised(model: Model, x: Array) -> Array:
    return x if model.units is None else (x - model.units.x_offset) / model.units.x_scale
