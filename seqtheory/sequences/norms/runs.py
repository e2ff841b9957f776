"""Test runs of a filter: fresh inputs that no solver sees, and how long a run is."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from seqtheory.core.architecture import Architecture
from seqtheory.core.errors import Unmeasurable
from seqtheory.core.model import Model
from seqtheory.core.problem import Problem
from seqtheory.core.target import MAX_LAGS, Filter, KernelTarget
from seqtheory.numerics.arrays import Array, epsilon_of
from seqtheory.numerics.ascent import lengths
from seqtheory.numerics.tap_norms import tap_norm
from seqtheory.sequences.norms.difference import window_of
from seqtheory.sequences.reach import LONGEST_RUN, SHORTEST_RUN, reach

TEST_ENTROPY = 0x7E57_DA7A_5EC7_4E02_9B1D_C3A5_F086_21D7  # wider than any seed, so no solver has the test stream
MAX_RUN = 2**16  # FEWEST_RUNS of this length are 8 million steps of the model
MAX_RUN_ENTRIES = 2**20  # steps x (inputs + outputs): FEWEST_RUNS such runs and their repeats fill 2 GB
FEWEST_RUNS = 128  # enough for a standard error to be good to about a tenth
BATCH_STEPS = 2**15  # steps in one call of the model: more would save little overhead, and cost memory
TAIL_TOLERANCE = 1e-3  # a tenth of the sampled norms' default precision
REMEMBERED = 0.05  # of the error; an independent part of that size moves the RMS by 0.1%
CHARGED = 0.14  # of the error; a tail of that size moves the RMS by 1%, the default precision
ROUNDING = 1e-12  # of the output: some thousands of float64 roundings, for FFTs and long recurrences
COARSE_ROUNDINGS = 32  # in a lower precision, the few that are typical: thousands would hide real errors


class Runs(NamedTuple):
    """A batch of runs from rest, and the same batch again with only the last `last + 1` inputs of each, moved up.

    Step `last[i]` of a short run thus ends on the same inputs as the last step of run i, with a shorter past.
    `epsilon` is that of the type in which the target gave its outputs.
    """

    x: Array
    y: Array
    short_x: Array
    short_y: Array
    last: Array
    epsilon: float


def held_out(*key: int) -> np.random.Generator:
    """The generator of the test data named by `key`."""
    return np.random.default_rng(np.random.SeedSequence(TEST_ENTROPY, spawn_key=key))


def not_runnable(problem: Problem) -> str | None:
    """Why the problem's error cannot be measured on runs from rest; None if it can."""
    if not isinstance(problem.target, Filter):
        return "needs a filter that can be run on fresh inputs"
    if problem.horizon == "all":
        return None if isinstance(problem.target, KernelTarget) else "needs a finite horizon"
    longest = min(MAX_RUN, MAX_RUN_ENTRIES // sum(problem.target.signature.channels))
    fits = isinstance(problem.horizon, int) and problem.horizon <= longest
    return None if fits else f"needs a horizon of at most {longest:,} lags"


def in_batches(run: Callable[[Array], Array], x: Array) -> Array:
    """`run(x)` in float64, on about BATCH_STEPS steps at a time."""
    parts = np.array_split(x, min(len(x), math.ceil(x.shape[0] * x.shape[1] / BATCH_STEPS)))
    return np.concatenate([run(part) for part in parts], dtype=float)


def errors(target: Filter, model: Model, x: Array) -> Array:
    """The target's output less the model's."""
    return in_batches(target.respond, x) - in_batches(model.predict, x)


def rounding_floor(size: float, error: float, epsilon: float) -> float:
    """How far rounding at `epsilon` may move an `error` that was measured on a target's outputs of this `size`."""
    return max(ROUNDING * size, COARSE_ROUNDINGS * epsilon * (size + error))


def runs(problem: Problem, length: int, index: int) -> Runs:
    """Batch number `index` of the test runs of `length` steps. The short runs end evenly over the later half."""

    def draw() -> Runs:
        target, rng = problem.target, held_out(length, index)
        assert isinstance(target, Filter)
        batch = max(4, BATCH_STEPS // length)
        x, y = target.sample(rng, batch, length)
        shares = (np.arange(batch) + rng.random()) / batch
        last = length // 2 + (shares * (length - length // 2)).astype(int)
        short_x = x[np.arange(batch)[:, None], (np.arange(length) - last[:, None] - 1) % length]
        short_y = target.respond(short_x)
        if problem.horizon == "all":
            # The lags past a run add independent Gaussian noise to a linear target's output, of the tail's size. It is
            # the same at every step, so two linear maps still err most at the last, and it can only raise an error.
            older = _shared_tail(problem, length) / np.sqrt(y.shape[-1]) * rng.standard_normal(y.shape)
            y, short_y = y + older, short_y + older[:, -1:]
        return Runs(x, np.asarray(y, float), short_x, np.asarray(short_y, float), last, epsilon_of(y))

    return problem.shared(("test runs", length, index), draw)


def _shared_tail(problem: Problem, start: int) -> float:
    return problem.shared(("tail", start), lambda: _tail(cast(KernelTarget, problem.target), start))


def _tail(target: KernelTarget, start: int) -> float:
    """The kernel's l2 norm from `start` on. A proven tail may be loose, so taps are summed until the rest is known."""
    summed, stop = 0.0, start
    while True:
        under, over = (math.hypot(summed, rest) for rest in target.tail(stop, 2))
        if over <= (1 + TAIL_TOLERANCE) * under or stop * math.prod(target.signature.channels) >= MAX_LAGS:
            return over
        summed = math.hypot(summed, tap_norm(target.at(np.arange(stop, 2 * stop)), 2))
        stop *= 2


def shortest_run(problem: Problem) -> int:
    """A length that the scored run of every model reaches. On all lags, that run is this times a power of two."""
    if isinstance(problem.horizon, int):
        return problem.horizon
    assert isinstance(problem.target, KernelTarget)
    return reach(problem.target) if problem.architecture.is_time_invariant else SHORTEST_RUN


def is_steady(architecture: Architecture) -> bool:
    """Whether a model has a steady state, which longer runs approach. On all lags, no other is given a longer run."""
    return architecture.is_time_invariant and architecture.is_causal


def run_length(problem: Problem, model: Model) -> int:
    """The horizon; for all lags, a power of two that holds the memory of the model, within a limit."""
    length = shortest_run(problem)
    if isinstance(problem.horizon, int) or not is_steady(model.architecture):
        return length
    if window := window_of(model):
        while length < min(2 * window, MAX_RUN):  # Each step of the later half then sees a whole window.
            length *= 2
        return length
    while length < LONGEST_RUN and _remembers(model, runs(problem, length, 0)):
        length *= 2
    return length


def require_settled(problem: Problem, model: Model, length: int, error: float) -> None:
    """Raise Unmeasurable if `error` owes much to lags past the run, which the model may well reproduce."""
    if problem.horizon != "all" or not is_steady(model.architecture) or window_of(model):
        return
    if _shared_tail(problem, length) > CHARGED * error and _remembers(model, runs(problem, length, 0)):
        raise Unmeasurable(
            f"the model and the target both remember more than a test run of {length:,} steps holds, so the error on "
            f"all lags cannot be sampled. Give a horizon, such as {length}"
        )


def _remembers(model: Model, batch: Runs) -> bool:
    """Whether the older half of a run moves the model's last output by more than REMEMBERED of its error."""
    x, y = batch.x[:16], batch.y[:16, -1]  # A few runs show the order of magnitude.
    whole, recent = model.predict(x)[:, -1], model.predict(x[:, x.shape[1] // 2 :])[:, -1]
    return bool(lengths((whole - recent).ravel()) > REMEMBERED * lengths((whole - y).ravel()))
