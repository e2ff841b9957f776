"""What a target or an architecture really does, as a few numbers that two runs can compare.

A hash of code misses an edit to a file that it reads, or to the weights of a network that it wraps. A probe does not.
"""

import logging
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from seqtheory.core.architecture import Architecture
from seqtheory.core.component import Component
from seqtheory.core.target import DataTarget, KernelTarget, Signature, Target
from seqtheory.numerics.arrays import Array, Arrays

Extent = dict[str, Any]
"""Where to observe: a `horizon` and a training `length`; for an architecture also `budget`, `signature`, `domain`."""

Summary = list[float]
Probe = list[Summary | None]
"""For each thing observed, its summary; None where observing it raised an exception."""

BINS = 64  # A summary's length. Each entry enters one bin, so a change to any entry shows.
ROUNDING = 2**10  # In units of the last place: above what differs between machines, below any edit that matters.
ALL_LAGS = 2**18  # The entries that stand for horizon=all, beside the picture and the proven tails.
USUAL_STEPS = 256  # The run that stands for a target without a horizon.
MOST_ROWS = 2**12  # Rows of a sampled batch: enough to reach the rare large inputs of a law.
MODEL_STEPS = 1024  # Longest run of a model: dense attention costs its square.
log = logging.getLogger(__name__)


def probe(component: Component, extent: Extent) -> Probe:
    """Observe a target or an architecture. The last observation is of its output."""
    if isinstance(component, Architecture):
        return [_observed(view) for view in _of_architecture(component, extent)]
    assert isinstance(component, Target)
    return [_observed(view) for view in _of_target(component, extent)]


def agree(first: Probe, second: Probe) -> bool:
    """Whether two probes differ by no more than rounding."""
    return len(first) == len(second) and all(map(close, first, second))


def close(first: Summary | None, second: Summary | None) -> bool:
    """Whether two summaries differ by no more than rounding."""
    if not first or not second or len(first) != len(second):
        return first == second
    (size, slack, *bins), (other_size, other_slack, *other_bins) = first, second
    return size == other_size and np.allclose(bins, other_bins, 0, min(slack, other_slack), equal_nan=True)


def _observed(view: Callable[[], Any]) -> Summary | None:
    try:
        with np.errstate(all="ignore"):
            return summary(view())
    except Exception as error:  # A trial that needs the same will fail, and say why.
        log.debug(f"A probe raised {error!r}")
        return None


def summary(observed: Any) -> Summary:
    """The number of values, the rounding that a bin may carry, and randomly weighted sums of them in BINS bins."""
    values = np.asarray(observed, complex if np.iscomplexobj(observed) else float).ravel().view(float)
    is_single = np.array_equal(values.astype(np.float32), values, equal_nan=True)
    weighted = values * np.random.default_rng(0).uniform(1, 2, len(values))
    bins = np.arange(len(values)) * BINS // max(len(values), 1)
    finite = np.where(np.isfinite(weighted), np.abs(weighted), 0)
    epsilon = np.finfo(np.float32).eps / 64 if is_single else np.finfo(float).eps  # float32 gets 16 units.
    slack = ROUNDING * float(epsilon) * np.bincount(bins, finite).max(initial=0)
    return [len(values), slack, *np.bincount(bins, weighted).tolist()]


def _of_target(target: Target, extent: Extent) -> Iterator[Callable[[], Any]]:
    """Its picture, its kernel or its rows, and its samples."""
    horizon, steps = extent["horizon"], _steps(extent)
    yield lambda: _joined(*target.preview(horizon).values())
    if isinstance(target, KernelTarget):
        lags = max(ALL_LAGS // math.prod(target.signature.channels), steps) if horizon == "all" else steps
        yield lambda: target.taps(min(lags, target.known_lags or lags))
        for p in (1, 2):
            yield lambda p=p: [target.tail(start, p) for start in (0, *4 ** np.arange(11))]  # type: ignore[misc]
        steps = min(steps, USUAL_STEPS)
    if isinstance(target, DataTarget):
        splits = (target.segments(split) for split in ("train", "validation", "test"))
        yield lambda: _joined(*(part for segments in splits for segment in segments for part in segment))
        yield lambda: _joined(*target.units or ())
    batch = MOST_ROWS if target.domain == "static" else max(2, MOST_ROWS // steps)
    for side in (0, 1):
        yield lambda side=side: target.sample(np.random.default_rng(0), batch, steps)[side]  # type: ignore[misc]


def _of_architecture(architecture: Architecture, extent: Extent) -> Iterator[Callable[[], Any]]:
    """Where training starts, which tensors it moves, the map in training, and the map of other weights.

    A start often hides a branch behind a zero, so the last has weights of its own. A start is observed in float32,
    in which torch draws it, and in which machines differ.
    """
    import torch

    budget, signature = extent["budget"], Signature(**extent["signature"])
    shape = (MODEL_STEPS,) if extent["domain"] == "static" else (2, min(_steps(extent), MODEL_STEPS))
    x = np.random.default_rng(0).standard_normal((*shape, signature.inputs))

    @cache
    def start() -> tuple[Arrays, dict[str, bool]]:
        module = architecture.initial(budget, signature, 0)
        weights = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
        return weights, {name: tensor.requires_grad for name, tensor in module.named_parameters(remove_duplicate=False)}

    def in_training() -> Array:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            return architecture.restore(budget, signature, start()[0]).train()(torch.tensor(x)).numpy()

    def elsewhere() -> Array:
        (weights, trained), rng = start(), np.random.default_rng(1)
        drawn = {name: _small_like(array, rng) for name, array in weights.items() if trained.get(name)}
        return architecture.predict(budget, signature, weights | drawn, x)

    yield lambda: _joined(*start()[0].values()).astype(np.complex64)
    yield lambda: list(start()[1].values())
    yield lambda: in_training().astype(np.float32)
    yield elsewhere


def _small_like(array: Array, rng: np.random.Generator) -> Array:
    """Random weights under which a recurrence contracts."""
    fan_in = array.shape[-1] if array.ndim else 1
    return np.asarray(rng.uniform(-1, 1, array.shape) / np.sqrt(max(fan_in, 1)), array.dtype)


def _steps(extent: Extent) -> int:
    horizon = extent["horizon"]
    return max(horizon if isinstance(horizon, int) else USUAL_STEPS, extent["length"] or 0)


def _joined(*arrays: Any) -> Array:
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])
