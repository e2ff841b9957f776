"""Fit a model's grid on training inputs, and check meanwhile that its state tensor is all that it carries."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqtheory.core.architecture import State
from seqtheory.core.errors import InputError
from seqtheory.core.model import Model
from seqtheory.core.problem import Problem
from seqtheory.core.rounded_module import checked_step
from seqtheory.core.rounding import GRID
from seqtheory.core.target import DataTarget
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.fixed_point import fitted_grid

ENTROPY = 0xCA11_B4A7_E0F1_7ED5_0B17_5EED_94D1_66A3  # Another stream than the test runs', and than any seed's.
STEPS, FEWEST_RUNS = 2**15, 16  # An eighth of what a sampled norm runs.
OPEN_LENGTH = 2048  # Where the horizon is no number: half the longest test run, whose later half is scored.
SAMPLE_ROWS, SAMPLE_ENTRIES = 2**12, 2**21  # The errors of rival grids are then known to a few percent, in a second.
REPLAYS = 16  # Steps that are taken again. A hidden state shows at nearly every one.
COMPARED_STEPS = 16  # Few enough that an unstable model has not yet magnified its rounding.


class Step(NamedTuple):
    """One call of `step`: what it took, and what it gave."""

    before: Tensor | None
    x: Tensor
    y: Tensor
    after: Tensor


@torch.no_grad()
def calibrated(problem: Problem, model: Model, bits: int) -> Arrays:
    """The arrays of the grid, from the unrounded model's states. Raises InputError if its `step` is not honest."""
    declared = model.architecture.carried_state(model.budget, model.signature)
    assert declared
    batches = [torch.tensor(x, dtype=torch.float64) for x in _training_inputs(problem)]
    samples = []
    for x in batches:
        sample, steps = _watch(model, declared, x, len(batches))
        _require_no_hidden_state(model, declared, steps)
        samples.append(sample)
    _require_same_map(model, declared, batches[0][:1, :COMPARED_STEPS])
    return {GRID + name: array for name, array in fitted_grid(np.concatenate(samples), bits)._asdict().items()}


def _training_inputs(problem: Problem) -> list[Array]:
    """Batches of runs as long as those that are scored, or a recording's training rows."""
    target = problem.target
    if isinstance(target, DataTarget):
        runs = [segment.x for segment in target.segments("train")]
        return [np.stack([x for x in runs if len(x) == length]) for length in sorted({len(x) for x in runs})]
    length = problem.horizon if isinstance(problem.horizon, int) else OPEN_LENGTH
    return [target.sample(np.random.default_rng(ENTROPY), max(FEWEST_RUNS, STEPS // length), length)[0]]


def _watch(model: Model, declared: State, x: Tensor, batches: int) -> tuple[Array, list[Step]]:
    """A sample of the states on `x`, with each number's extremes as its last two rows; and some of the steps."""
    module = model.architecture.restore(model.budget, model.signature, model.weights)
    numbers, length = declared.numbers(1) or 0, x.shape[1]
    rows = math.ceil(min(SAMPLE_ROWS, SAMPLE_ENTRIES / max(numbers, 1)) / batches)
    rng = np.random.default_rng(0)
    times, runs = rng.integers(length, size=rows), rng.integers(len(x), size=rows)
    sample, low, high = np.empty((rows, numbers)), np.full(numbers, np.inf), np.full(numbers, -np.inf)
    replayed = set(np.linspace(0, length - 1, REPLAYS).astype(int))
    state, steps = None, []
    for time, current in enumerate(x.unbind(1)):
        y, after = checked_step(module, declared, None if state is None else state.clone(), current)
        if time in replayed:
            steps.append(Step(state, current, y.clone(), after.clone()))
        state = after
        filled = torch.nn.functional.pad(state, (0, max(numbers - state.shape[1], 0)), value=math.nan)
        newest = filled[:, filled.shape[1] - numbers :].numpy()
        sample[times == time] = newest[runs[times == time]]
        low, high = np.fmin(low, np.fmin.reduce(newest)), np.fmax(high, np.fmax.reduce(newest))
    return np.vstack([sample, low, high]), steps


def _require_no_hidden_state(model: Model, declared: State, steps: list[Step]) -> None:
    """A new module takes the steps again, last first. Given the same numbers, it must give the same."""
    module = model.architecture.restore(model.budget, model.signature, model.weights)
    tolerance = model.epsilon ** (3 / 4)  # The arithmetic is the same, but for the order of threaded sums.
    for step in reversed(steps):
        try:
            y, after = checked_step(module, declared, step.before, step.x)
        except (AttributeError, TypeError, RuntimeError):  # It misses what its earlier steps would have set.
            is_same = False
        else:
            is_same = _agree(y, step.y, tolerance) and _agree(after, step.after, tolerance)
        if not is_same:
            raise InputError(
                f"The step of {model.architecture.label} depends on more than its state and its input, so budget.bits "
                "cannot round all that it remembers. Keep everything in the state tensor."
            )


def _require_same_map(model: Model, declared: State, x: Tensor) -> None:
    module = model.architecture.restore(model.budget, model.signature, model.weights)
    state, outputs = None, []
    for current in x.unbind(1):
        y, state = checked_step(module, declared, state, current)
        outputs.append(y)
    # Other arithmetic, and a readout that cancels may lose most of the digits.
    if not _agree(torch.stack(outputs, 1), module(x), model.epsilon ** (1 / 4)):
        raise InputError(f"The step of {model.architecture.label} computes another map than its forward pass.")


def _agree(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    """Whether they differ by at most this share of the largest entry, wherever `expected` is finite."""
    if found.shape != expected.shape:
        return False
    finite = expected.isfinite()
    return not finite.any() or bool((found - expected)[finite].abs().max() <= tolerance * expected[finite].abs().max())
