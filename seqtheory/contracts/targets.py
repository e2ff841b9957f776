"""The contracts of a target."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from seqtheory.contracts import maps
from seqtheory.contracts.maps import require, require_close
from seqtheory.core.target import DataTarget, Filter, KernelTarget, Target
from seqtheory.numerics.arrays import Array

Check = Callable[[], None]
Contract = tuple[str, Check]
LENGTH = 48
TAIL_LAGS = 2**15


def draw(target: Target, seed: int = 0) -> tuple[Array, Array]:
    """A small batch."""
    return target.sample(np.random.default_rng(seed), 3, LENGTH)


def contracts(target: Target) -> Iterator[Contract]:
    """The contracts that apply to this target."""
    yield "shapes", partial(_shapes, target)
    yield "seeding", partial(_seeding, target)
    if isinstance(target, Filter):
        yield "from rest", lambda: maps.from_rest(target.respond, draw(target)[0])
        yield "causality", lambda: maps.causality(target.respond, draw(target)[0])
        yield "time invariance", lambda: maps.time_invariance(target.respond, draw(target)[0])
    if isinstance(target, KernelTarget):
        yield "kernel against impulse response", partial(_kernel, target)
        yield "tail bound against the kernel", partial(_tail, target)


def _shapes(target: Target) -> None:
    x, y = draw(target)
    inputs, outputs = target.signature.channels
    fits = (len(x), x.shape[-1], len(y), y.shape[-1]) == (3, inputs, 3, outputs)
    require(fits, f"a batch of 3 with {inputs} inputs and {outputs} outputs has the shapes {x.shape} and {y.shape}")
    require(np.isfinite(x).all() and np.isfinite(y).all(), "a sample is not finite")


def _seeding(target: Target) -> None:
    for first, second in zip(draw(target), draw(dataclasses.replace(target)), strict=True):
        require_close(first, second, "the same parameters and seed give another sample")
    varies = isinstance(target, DataTarget) or not np.array_equal(draw(target)[0], draw(target, 1)[0])
    require(varies, "two seeds give the same inputs")


def _kernel(target: KernelTarget) -> None:
    kernel = target.taps(min(LENGTH, target.known_lags or LENGTH))
    maps.convolution(target.respond, kernel, draw(target)[0][:, : len(kernel)])
    scattered, patched = np.arange(len(kernel))[len(kernel) // 3 :: 3], kernel.copy()
    patched[scattered] = target.at(scattered)
    require_close(patched, kernel, "the kernel at a lag depends on which other lags are asked for")


def _tail(target: KernelTarget) -> None:
    kernel = target.taps(min(TAIL_LAGS, target.known_lags or TAIL_LAGS))
    scale = float(np.abs(kernel).max()) or 1.0
    for p, order in ((1, 2), (2, None)):  # the spectral norm, and the Frobenius norm
        sizes = np.linalg.norm(kernel / scale, order, axis=(1, 2)) ** p
        beyond = target.tail(len(kernel), p)
        for start in (start for start in (0, 1, 2, 7, 64, 1000, TAIL_LAGS // 2) if start < len(kernel)):
            under, over = target.tail(start, p)
            least, most = (scale * (sizes[start:].sum() + (rest / scale) ** p) ** (1 / p) for rest in beyond)
            slack = 1e-9 * (least if math.isfinite(least) else 0) + 1e-13 * scale
            claim = f"tail({start}, p={p}) = ({under:.9g}, {over:.9g})"
            require(0 <= under <= over, f"{claim} is not an interval")
            require(over >= least - slack, f"{claim}, but the kernel gives at least {least:.9g}")
            require(under <= most + slack, f"{claim}, but the kernel gives at most {most:.9g}")
