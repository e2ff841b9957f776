"""The contracts of a target."""

import dataclasses
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from seqtheory.core import maps
from seqtheory.core.maps import Contract, require, require_close
from seqtheory.core.target import DataTarget, Filter, KernelTarget, Target
from seqtheory.core.tokens import SequenceTask
from seqtheory.numerics.arrays import Array

BATCH = 3  # odd, so that no axis of channels passes for the batch
LENGTHS = (48, 512, 4096)  # a target gets the first at which its output is not constant, as a long delay's is
TAIL_LAGS = 2**15  # summed one by one to test a tail bound, in milliseconds
TAIL_STARTS = (0, 1, 2, 7, 64, 1000, TAIL_LAGS // 2)  # the edge cases, then a few scales


def draw(target: Target, seed: int = 0, steps: int | None = None) -> tuple[Array, Array]:
    """A small batch."""
    if isinstance(target, SequenceTask) and target.refuses(steps or LENGTHS[0]):
        steps = target.usual_length
    for length in [steps] if steps else LENGTHS:
        x, y = target.sample(np.random.default_rng(seed), BATCH, length)
        if np.ptp(y):
            break
    return x, y


def contracts(target: Target) -> Iterator[Contract]:
    """The contracts that apply to this target."""
    yield "shapes", partial(_shapes, target)
    yield "seeding", partial(_seeding, target)
    if isinstance(target, Filter):
        x, y = draw(target)
        epsilon = maps.epsilon_of(target.respond, x)
        yield "response", partial(require, np.ptp(y), f"the output is constant over {len(x[0])} steps: nothing shows")
        yield "from rest", partial(maps.from_rest, target.respond, x, epsilon)
        yield "causality", partial(maps.causality, target.respond, x, epsilon)
        long = target.law.draw(np.random.default_rng(0), (2, maps.REACH, x.shape[2]))
        yield "causality", partial(maps.causality, target.respond, long, epsilon)
        yield "time invariance", partial(maps.time_invariance, target.respond, x, epsilon)
    if isinstance(target, KernelTarget):
        yield "kernel against impulse response", partial(_kernel, target, x[:, : target.known_lags], epsilon)
        yield "tail bound against the kernel", partial(_tail, target)


def _shapes(target: Target) -> None:
    x, y = draw(target)
    inputs, outputs = target.signature.channels
    fits = (len(x), x.shape[-1], len(y), y.shape[-1]) == (BATCH, inputs, BATCH, outputs)
    require(fits, f"{BATCH} samples of {inputs} inputs and {outputs} outputs have the shapes {x.shape} and {y.shape}")
    require(np.isfinite(x).all() and np.isfinite(y).all(), "a sample is not finite")


def _seeding(target: Target) -> None:
    for first, second in zip(draw(target), draw(dataclasses.replace(target)), strict=True):
        require_close(first, second, "the same parameters and seed give another sample")
    varies = isinstance(target, DataTarget) or not np.array_equal(draw(target)[0], draw(target, 1)[0])
    require(varies, "two seeds give the same inputs")


def _kernel(target: KernelTarget, x: Array, epsilon: float) -> None:
    kernel = target.taps(x.shape[1])
    maps.convolution(target.respond, kernel, x, epsilon)
    scattered, patched = np.arange(len(kernel) // 3, len(kernel), 3), kernel.copy()
    patched[scattered] = target.at(scattered)
    require_close(patched, kernel, "the kernel at a lag depends on which other lags are asked for", _epsilon(target))


def _epsilon(target: KernelTarget) -> float:
    return maps.FLOAT32 if np.asarray(target.kernel(np.arange(1))).dtype == np.float32 else maps.FLOAT64


def _tail(target: KernelTarget) -> None:
    kernel = target.taps(min(TAIL_LAGS, target.known_lags or TAIL_LAGS))
    scale = float(np.abs(kernel).max()) or 1.0
    rounding = max(1e-9, 256 * _epsilon(target))  # decay^s loses s ulps; a bound may exceed an error by 1e-9
    for p, order in ((1, 2), (2, None)):  # the spectral norm, and the Frobenius norm
        sizes = np.linalg.norm(kernel / scale, order, axis=(1, 2)) ** p
        beyond = target.tail(len(kernel), p)
        for start in (start for start in TAIL_STARTS if start < len(kernel)):
            under, over = target.tail(start, p)
            least, most = (scale * (sizes[start:].sum() + (rest / scale) ** p) ** (1 / p) for rest in beyond)
            slack = rounding * (least if math.isfinite(least) else 0) + 1e-13 * scale  # taps below that are noise
            claim = f"tail({start}, p={p}) = ({under:.9g}, {over:.9g})"
            require(0 <= under <= over, f"{claim} is not an interval")
            require(over >= least - slack, f"{claim}, but the kernel gives at least {least:.9g}")
            require(under <= most + slack, f"{claim}, but the kernel gives at most {most:.9g}")
