"""Kernels with a closed form that never end: exponentials, oscillations and power laws."""

import cmath
import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import scipy
from pydantic import Field

from seqtheory.core.component import Positive
from seqtheory.core.errors import InputError
from seqtheory.core.expansion import Expansion
from seqtheory.core.target import MAX_LAGS, KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.modes import DEAD, Modes, rates_of
from seqtheory.numerics.tap_norms import tap_norm

MAX_RATE = 1e6  # with exponents up to 16, rate^(2 exponent) stays within float64

Lag = Annotated[int, Field(ge=0, lt=MAX_LAGS)]
Frequency = Annotated[float, Field(ge=0, le=math.pi)]
Timescale = Annotated[float, Field(gt=0, le=1e15)]  # much beyond, exp(-1 / timescale) rounds to 1


@dataclass(frozen=True)
class ModalKernel(KernelTarget):
    """A kernel that is a sum of decaying exponentials from lag `onset` on. Its tails follow from its `modes`."""

    @property
    def onset(self) -> int:
        """The first lag that `modes` describes."""
        return 0

    @property
    @abstractmethod
    def modes(self) -> Modes:
        """The kernel s -> kernel(onset + s)."""

    def expansion(self, start: int, stop: float) -> Expansion | None:
        return Expansion(self.modes.after(start - self.onset)) if start >= self.onset else None

    def tail(self, start: int, p: int) -> tuple[float, float]:
        early = tap_norm(self.at(np.arange(min(start, self.onset), self.onset)), p)
        return self.modes.after(max(start - self.onset, 0)).norm(p).joined((early, early), p)


@dataclass(frozen=True)
class Exponential(KernelTarget):
    """rho(s) = decay^s: one state is exact."""

    decay: float = 0.9

    def kernel(self, lags: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.decay**lags

    def tail(self, start: int, p: int) -> tuple[float, float]:
        a = abs(self.decay)
        value = a**start / (1 - a if p == 1 else math.sqrt((1 - a) * (1 + a))) if a < 1 else math.inf
        return value, value

    def expansion(self, start: int, stop: float) -> Expansion:
        return Expansion(Modes(rates_of(np.array([self.decay])), self.at(np.array([start]))))


@dataclass(frozen=True)
class ExponentialSum(ModalKernel):
    """rho(s) = sum_k weights[k] exp(-s / timescales[k]): one state a term is exact."""

    weights: Annotated[tuple[float, ...], Field(min_length=1, max_length=1024)] = tuple((-0.8) ** k for k in range(8))
    timescales: tuple[Timescale, ...] = tuple(1.8**k for k in range(8))

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.weights) != len(self.timescales):
            raise InputError(
                f"target {self.name}: {len(self.weights)} weights need as many timescales, not {len(self.timescales)}."
            )

    @property
    def modes(self) -> Modes:
        return Modes(1 / np.array(self.timescales), np.array(self.weights)[:, None, None])

    def kernel(self, lags: Array) -> Array:
        return self.modes.at(lags)


@dataclass(frozen=True)
class DampedOscillation(ModalKernel):
    """rho(s) = decay^s cos(frequency s + phase): two states are exact."""

    decay: Annotated[float, Field(gt=0, lt=1)] = 0.98
    frequency: Frequency = 0.3
    phase: float = 0.0

    @property
    def modes(self) -> Modes:
        return _cosine(-math.log(self.decay), self.frequency, self.phase)

    def kernel(self, lags: Array) -> Array:
        return self.decay**lags * np.cos(self.frequency * lags + self.phase)


@dataclass(frozen=True)
class Kink(ModalKernel):
    """rho(s) = exp(-|s - centre| / timescale) cos(frequency s): an oscillation that swells, then fades."""

    centre: Lag = 20
    timescale: Timescale = 15.0
    frequency: Frequency = 0.4

    @property
    def onset(self) -> int:
        return self.centre

    @property
    def modes(self) -> Modes:
        return _cosine(1 / self.timescale, self.frequency, self.frequency * self.centre)

    def kernel(self, lags: Array) -> Array:
        return np.exp(-np.abs(lags - self.centre) / self.timescale) * np.cos(self.frequency * lags)


def _cosine(rate: float, frequency: float, phase: float) -> Modes:
    """exp(-rate s) cos(frequency s + phase), as a conjugate pair."""
    rates = np.array([complex(rate, -frequency), complex(rate, frequency)])
    residues = np.array([cmath.rect(0.5, phase), cmath.rect(0.5, -phase)])
    return Modes(rates, residues[:, None, None])


@dataclass(frozen=True)
class PowerLaw(KernelTarget):
    """rho(s) = (1 + rate s)^-exponent: long memory."""

    exponent: Annotated[Positive, Field(le=16)] = 1.5
    rate: Annotated[float, Field(ge=1 / MAX_RATE, le=MAX_RATE)] = 1.0

    def kernel(self, lags: Array) -> Array:
        return (1.0 + self.rate * lags) ** -self.exponent

    def tail(self, start: int, p: int) -> tuple[float, float]:
        if p * self.exponent <= 1:
            return math.inf, math.inf
        powers = float(scipy.special.zeta(p * self.exponent, start + 1 / self.rate))
        value = self.rate**-self.exponent * powers ** (1 / p)
        return value, value

    def expansion(self, start: int, stop: float) -> Expansion:
        """The trapezoid rule in log a for x^-q = integral a^(q-1) exp(-a x) da / Gamma(q), with x = s + 1/rate.

        By Poisson summation the whole rule has relative error at most 2 sum_n |Gamma(q + 2 pi i n / step)| / Gamma(q),
        which with the fast modes left out stays below 1e-16. The slow ones left out form geometric series.
        """
        q, first = self.exponent, start + 1 / self.rate
        step = 0.22 / (1 + q / 12)  # keeps the Poisson sum below 1e-16 for q up to 16
        count = stop - start
        # How far down log a runs: until the slower modes hold exp(-DEAD) of the sum over all lags, or over `count`.
        depth = min(DEAD / (q - 1) if q > 1 else math.inf, DEAD / q + math.log1p(count / first))
        depth = min(depth, 320.0)  # exp(-320) = 1e-139, whose square is still a normal float
        logs = np.arange(math.log(DEAD + 4 * q), -depth, -step)
        largest = float(self.kernel(np.array(float(start))))
        unit = largest * step / math.gamma(q)
        modes = Modes(np.exp(logs) / first, unit * np.exp(q * logs - np.exp(logs))[:, None, None])

        def omitted(power: float) -> float:
            """The sum over the slow modes of residue / rate^power."""
            gain = q - power
            return unit * first**power * math.exp(gain * logs[-1]) / math.expm1(gain * step) if gain > 0 else math.inf

        def remainder(p: int) -> float:
            slow, whole = omitted(0) + omitted(1 / p), self.tail(start, p)[1]
            if count < math.inf:
                slow, whole = min(slow, omitted(0) * count ** (1 / p)), min(whole, largest * count ** (1 / p))
            return slow + 1e-16 * whole

        return Expansion(modes, remainder(1), remainder(2))
