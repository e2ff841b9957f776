"""Kernels that end: delays, echoes, the Airy function and random tensor trains."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import scipy
from pydantic import Field

from seqtheory.core.component import Count, Natural
from seqtheory.core.errors import InputError
from seqtheory.core.target import MAX_ENTRIES, MAX_LAGS, KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import tap_norm
from seqtheory.sequences.targets.kernels import Lag

Channels = Annotated[Count, Field(le=256)]  # so that MAX_ENTRIES holds 512 lags at least


@dataclass(frozen=True)
class TabulatedKernel(KernelTarget, ABC):
    """A kernel held as a table of taps. Later lags are zero, unless `known_lags` says that they are unknown."""

    @cached_property
    @abstractmethod
    def table(self) -> Array:
        """The taps: (lags, outputs, inputs)."""

    def kernel(self, lags: Array) -> Array:
        inside = lags < len(self.table)
        if inside.all():
            return self.table.take(lags.astype(int, copy=False), axis=0)
        if self.known_lags:
            raise InputError(f"Only {self.known_lags} lags of {self.label} are known.")
        values = np.zeros((len(lags), *self.table.shape[1:]))
        values[inside] = self.table[lags[inside].astype(int)]
        return values

    def tail(self, start: int, p: int) -> tuple[float, float]:
        value = tap_norm(self.table[min(start, len(self.table)) :], p)
        return value, math.inf if self.known_lags else value


def check_size(name: str, lags: int, outputs: int, inputs: int) -> None:
    """Refuse a table past the limits."""
    if lags > MAX_LAGS or lags * outputs * inputs > MAX_ENTRIES:
        raise InputError(
            f"{name}: {lags:,} lags x {outputs} outputs x {inputs} inputs is past the limit of {MAX_LAGS:,} lags and "
            f"{MAX_ENTRIES:,} numbers."
        )


@dataclass(frozen=True)
class Delay(TabulatedKernel):
    """y(t) = x(t - lag): lag + 1 states are needed, or one channel of a deep enough CNN."""

    lag: Lag = 32

    @cached_property
    def table(self) -> Array:
        return np.bincount([self.lag], [1.0])[:, None, None]


@dataclass(frozen=True)
class Echoes(TabulatedKernel):
    """y(t) = sum_k gains[k] x(t - lags[k]): a sparse kernel."""

    lags: Annotated[tuple[Lag, ...], Field(min_length=1)] = (0, 11, 37, 90)
    gains: tuple[float, ...] = (1.0, -0.6, 0.4, 0.25)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.lags) != len(self.gains):
            raise InputError(f"target {self.name}: {len(self.lags)} lags need as many gains, not {len(self.gains)}.")

    @cached_property
    def table(self) -> Array:
        return np.bincount(self.lags, self.gains)[:, None, None]


@dataclass(frozen=True)
class Airy(TabulatedKernel):
    """rho(s) = Ai((s - centre) / timescale): a chirp that ends faster than any exponential."""

    centre: Annotated[float, Field(ge=0, le=1e6)] = 64.0  # with the next limit, the table stays within MAX_LAGS
    timescale: Annotated[float, Field(ge=1, le=1e4)] = 8.0

    @cached_property
    def table(self) -> Array:
        # Ai(x) < exp(-2/3 x^1.5) for x > 0, so from x = 110 on the whole tail is below the smallest float.
        lags = np.arange(math.ceil(self.centre + 110 * self.timescale))
        return scipy.special.airy((lags - self.centre) / self.timescale)[0][:, None, None]


@dataclass(frozen=True)
class TensorTrain(TabulatedKernel):
    """A random kernel on 2^depth lags with tensor-train rank `rank`: a CNN of that depth and width is exact.

    rho(s) = A_{K-1}[b_{K-1}] ... A_0[b_0] for the binary digits b_k of s, with random orthogonal factors, scaled to an
    l2 norm of 1.
    """

    depth: Annotated[Count, Field(le=22)] = 10  # 2^22 is MAX_LAGS
    rank: Channels = 3
    inputs: Channels = 1
    outputs: Channels = 1
    seed: Natural = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(f"target {self.name}", 2**self.depth, self.outputs, self.inputs)
        if 2 ** (self.depth - 1) * self.rank * self.inputs > MAX_ENTRIES:
            raise InputError(f"target {self.name}: 2^(depth-1) x rank x inputs is past the limit of {MAX_ENTRIES:,}.")

    @cached_property
    def table(self) -> Array:
        rng = np.random.default_rng(self.seed)
        taps = np.eye(self.inputs)[None]
        for rows in [self.rank] * (self.depth - 1) + [self.outputs]:
            left, _, right = np.linalg.svd(rng.standard_normal((2, rows, taps.shape[1])), full_matrices=False)
            taps = np.concatenate([factor @ taps for factor in left @ right])
        return taps / tap_norm(taps, 2)
