"""The inputs on which an export is tried, and how far its outputs are from the stored model's."""

import math
from typing import NamedTuple

import numpy as np

from seqtheory.core.architecture import HasLongestRun, HasWindow
from seqtheory.core.errors import InputError
from seqtheory.core.model import Model
from seqtheory.core.rounding import Rounded
from seqtheory.core.target import DEFAULT_STEPS, Horizon
from seqtheory.core.tokens import SequenceTask
from seqtheory.numerics.arrays import Array
from seqtheory.readers.fitted import Fitted

SEQUENCES, POINTS = 2, 256  # Batches other than the traced one.
FEWEST_STEPS = 64  # Enough for rounding to build up.
MOST_STEPS = 2048  # ONNX's reference evaluator takes up to 10 ms a step.


class Difference(NamedTuple):
    """The largest difference as a share of the output's swing about its mean, and the RMS in the outputs' units."""

    share: float
    rms: float


def inputs_for(model: Fitted, horizon: Horizon, length: int | None) -> Array:
    """Inputs of the model's own target, in the user's units, and long enough to pass through its window or delay."""
    steps = length or _steps(model, horizon)
    rng = np.random.default_rng(0)
    if (target := model.known_target) is None:
        x = rng.random(
            (POINTS, model.signature.inputs) if model.is_static else (SEQUENCES, steps, model.signature.inputs)
        )
    else:
        drawn = horizon if isinstance(target, SequenceTask) and isinstance(horizon, int) else steps
        x, _ = target.sample(rng, POINTS if model.is_static else SEQUENCES, drawn)
        if length:  # A task or a recording may not have this length.
            x = x[:, np.arange(length) % x.shape[1]]
    return x * model.units.x_scale + model.units.x_offset if model.units else x


def longest_run(model: Model) -> int | None:
    """The most steps that the model takes, if there is a limit."""
    if "mixer" in model.architecture.domains:  # It has weights for each step.
        return model.signature.output_steps
    architecture = model.architecture.base if isinstance(model.architecture, Rounded) else model.architecture
    return architecture.longest_run() if isinstance(architecture, HasLongestRun) else None


def window(model: Model) -> int | None:
    """The number of lags that the model sees, if that is finite."""
    return model.architecture.window(model.budget) if isinstance(model.architecture, HasWindow) else None


def _steps(model: Model, horizon: Horizon) -> int:
    state = model.architecture.carried_state(model.budget, model.signature)
    reach = window(model) or (state.span if state else 1)
    steps = max(horizon if isinstance(horizon, int) else DEFAULT_STEPS, reach + FEWEST_STEPS - 1)
    return min(steps, MOST_STEPS, longest_run(model) or steps)


def difference(model: Model, stored: list[Array], exported: list[Array]) -> Difference:
    """Over several runs. A recording's outputs are standardised for the share, so that each of them counts."""
    if [y.shape for y in stored] != [y.shape for y in exported]:
        return Difference(math.inf, math.inf)
    y, other = (np.concatenate([run.reshape(-1, run.shape[-1]) for run in runs]) for runs in (stored, exported))
    if not np.isfinite(y).all():
        raise InputError("The stored model's output overflows on its own inputs, so no export can be checked.")
    if not np.isfinite(other).all():
        return Difference(math.inf, math.inf)
    scale = model.units.y_scale if model.units else 1.0
    swing = np.abs((y - y.mean(0)) / scale).max() if np.ptp(y, axis=0).any() else np.abs(y / scale).max() or 1.0
    largest = np.abs((other - y) / scale).max()
    return Difference(float(largest / swing), float(np.linalg.norm(other - y) / math.sqrt(len(y))))
