"""Kernels that are functions of continuous time."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import scipy
from pydantic import Field

from seqtheory.core.component import NonNegative, Positive, RealArray
from seqtheory.core.continuous import ContinuousKernel, checked_values
from seqtheory.core.continuous import Sampled as Sampled  # Discovery finds it here.
from seqtheory.core.errors import InputError
from seqtheory.core.expansion import Expansion
from seqtheory.numerics import quadrature
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices
from seqtheory.numerics.systems.modes import Modes
from seqtheory.sequences.targets.kernels import MAX_RATE, PowerLaw

MAX_TABULATED_STEPS = 2**18  # Their series take 25 MB for each channel, in memory and in the store.
CHECKED_TIMES = 2**18  # At which a function is held to its interpolant: hundredths of a second, if it takes arrays.
FINEST_SHARE = 1 / 20  # A pulse narrower than this share of a step could fall between the points that are read.


def _require_resolved(target: ContinuousKernel, timescale: float) -> None:
    if timescale < FINEST_SHARE * target.dt:
        raise InputError(
            f"target {target.name}: steps of dt={target.dt:g} could miss a pulse of time scale {timescale:g}. "
            f"Give dt at most {timescale / FINEST_SHARE:g}."
        )


@dataclass(frozen=True)
class ContinuousPowerLaw(ContinuousKernel):
    """rho(t) = (1 + t)^-exponent, in continuous time: smooth, with long memory."""

    exponent: Annotated[Positive, Field(le=16)] = 2.0

    def kernel(self, t: Array) -> Array:
        return (1 + t) ** -self.exponent

    def tail(self, start: float) -> tuple[float, float]:
        value = (1 + start) ** (1 - self.exponent) / (self.exponent - 1) if self.exponent > 1 else math.inf
        return value, value

    def step_expansion(self, start: int, stop: float) -> Expansion | None:
        """That of the samples, averaged over a step. It holds between the lags too, and its remainder decreases."""
        if not 1 / MAX_RATE <= self.dt <= MAX_RATE:
            return None
        (rates, residues), l1, l2 = PowerLaw(self.exponent, self.dt).expansion(start, stop)
        means = -np.expm1(-rates) / rates
        return Expansion(Modes(rates, self.dt * means[:, None, None] * residues), self.dt * l1, self.dt * l2)


@dataclass(frozen=True)
class ContinuousOscillation(ContinuousKernel):
    """rho(t) = exp(-rate t) cos(frequency t), in continuous time: two states are exact."""

    rate: Positive = 0.5
    frequency: NonNegative = 3.0

    def kernel(self, t: Array) -> Array:
        return np.exp(-self.rate * t) * np.cos(self.frequency * t)

    def tail(self, start: float) -> tuple[float, float]:
        return 0.0, math.exp(-self.rate * start) / self.rate


@dataclass(frozen=True)
class GaussianBump(ContinuousKernel):
    """rho(t) = exp(-(t - centre)^2 / (2 spread^2)), in continuous time: a smooth echo."""

    centre: NonNegative = 3.0
    spread: Positive = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_resolved(self, self.spread)

    def kernel(self, t: Array) -> Array:
        return np.exp(-(((t - self.centre) / self.spread) ** 2) / 2)

    def tail(self, start: float) -> tuple[float, float]:
        value = self.spread * math.sqrt(math.pi / 2) * math.erfc((start - self.centre) / self.spread / math.sqrt(2))
        return value, value


@dataclass(frozen=True)
class DelayedGamma(ContinuousKernel):
    """rho(t) = u^order exp(-u) / order! for u = t - delay > 0, in continuous time: it has `order` derivatives."""

    order: Annotated[int, Field(ge=0, le=12)] = 2
    delay: NonNegative = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_resolved(self, 1.0)

    def kernel(self, t: Array) -> Array:
        u = np.clip(t - self.delay, 0, 1e4)  # exp(-u) is 0 by then, and the power must not overflow.
        return (t >= self.delay) * u**self.order * np.exp(-u) / math.factorial(self.order)

    def tail(self, start: float) -> tuple[float, float]:
        value = float(scipy.special.gammaincc(self.order + 1, max(start - self.delay, 0)))
        return value, value


@dataclass(frozen=True)
class KernelFunction(ContinuousKernel):
    """A Python function of an array of times as a continuous-time kernel, on [0, duration].

    The function is replaced at once by a piecewise Chebyshev interpolant, good to about 1e-12 in L1 unless a spike
    hides between times `read_every` apart. `function` then holds its series and `edges` its pieces. So results are
    those of the interpolant, are keyed by it, and can be verified without the function.
    """

    function: Any
    duration: Positive = field(kw_only=True)
    edges: RealArray | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if callable(self.function):
            self._tabulate()
        elif self.edges is None:
            raise InputError(f"target {self.name}: function must be a Python function of t.")
        elif self.duration > self.edges[-1]:
            raise InputError(f"target {self.name}: the function was read only up to t = {self.edges[-1]:g}.")

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": cls(lambda t: np.exp(-t) / (1 + t), duration=4.0, dt=0.1)}

    @property
    def read_every(self) -> float:
        """No two times at which the function was read are further apart."""
        assert self.edges is not None
        return float(self.edges[-1]) / CHECKED_TIMES

    def _tabulate(self) -> None:
        steps = math.ceil(self.duration / self.dt)
        if steps > MAX_TABULATED_STEPS:
            raise InputError(f"target {self.name}: duration / dt is past the limit of {MAX_TABULATED_STEPS:,} steps.")
        grid = np.linspace(0, self.duration, steps + 1)
        pieces = quadrature.resolve(self._call, grid[:-1], np.diff(grid), rtol=1e-12)
        if pieces.errors().sum() > 1e-10 * np.abs(pieces.integrals()).sum():
            raise InputError(f"target {self.name}: the function is too rough or noisy to integrate to 1e-10.")
        starts, order = np.unique(pieces.starts, return_index=True)
        inside = starts < self.duration
        edges = np.append(starts[inside], self.duration)
        object.__setattr__(self, "edges", edges)
        series, allowed = pieces.series[order[inside]], 1e-10 * np.abs(pieces.integrals()).sum() / self.read_every
        for block in slices(CHECKED_TIMES, 2**13):  # 64 kB for each channel and term.
            t = self.read_every * (np.arange(block.start, block.stop) + 0.5)
            misfits = np.abs(self._call(t) - quadrature.evaluate(edges, series, t)).max(axis=(1, 2))
            if misfits.max() > allowed:
                raise InputError(
                    f"target {self.name}: steps of dt={self.dt:g} miss a spike near t = {t[misfits.argmax()]:g}. "
                    "Give a smaller dt."
                )
        object.__setattr__(self, "function", series)

    def _call(self, t: Array) -> Array:
        try:
            values = self.function(t.copy())
        except (TypeError, ValueError):
            values = None
        if not np.ndim(values):  # It takes one time at a time, as math.exp, `if t < 1` and a constant do.
            values = [self.function(time) for time in t.tolist()]
        return checked_values(f"target {self.name}", t, values)

    def kernel(self, t: Array) -> Array:
        assert self.edges is not None
        return quadrature.evaluate(self.edges, self.function, t)
