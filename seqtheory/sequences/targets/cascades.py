"""A linear filter in series with a pointwise nonlinearity."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from seqtheory.core.laws import InputLaw, Uniform
from seqtheory.core.target import Filter, Horizon, KernelTarget, Signature
from seqtheory.numerics.arrays import Array
from seqtheory.sequences.cascades import HammersteinForm, WienerForm
from seqtheory.sequences.reach import reach
from seqtheory.sequences.targets.kernels import Exponential
from seqtheory.sequences.volterra import amplified

NONLINEARITIES: dict[str, Callable[[Array], Array]] = {
    "identity": lambda u: u,
    "tanh": np.tanh,
    "square": np.square,
    "cube": lambda u: u * u * u,
    "relu": lambda u: np.maximum(u, 0.0),
}
POWERS = {"identity": 1, "square": 2, "cube": 3}
INCREASING = ("identity", "tanh", "cube")  # The others are strictly monotone, or constant, on each side of 0.


@dataclass(frozen=True)
class Cascade(Filter):
    """The kernel target `linear` and a nonlinearity f with f(0) = 0, applied to each channel."""

    linear: KernelTarget = Exponential(0.8)
    nonlinearity: Literal["identity", "tanh", "square", "cube", "relu"] = "tanh"
    law: InputLaw = Uniform()

    @property
    def signature(self) -> Signature:
        return self.linear.signature

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        if requested is None and math.isfinite(self.linear.tail(0, 2)[1]):
            requested = reach(self.linear)
        return self.linear.horizon(requested and super().horizon(requested, norm), "l2")

    def volterra_order(self) -> int | None:
        return POWERS.get(self.nonlinearity) if self.signature == Signature(1, 1) else None

    def _factor(self, order: int, lags: int) -> Array:
        """The kernel of `linear` at the one order that the series has, and zeros at the others."""
        return self.linear.taps(lags)[:, 0, 0] * (order == self.volterra_order())


@dataclass(frozen=True)
class Wiener(Cascade):
    """y = f(rho * x): a kernel target, then a pointwise nonlinearity."""

    def respond(self, x: Array) -> Array:
        return NONLINEARITIES[self.nonlinearity](self.linear.respond(x))

    def wiener_form(self) -> WienerForm | None:
        is_monotone = self.nonlinearity in (*INCREASING, "relu")
        return WienerForm(self.linear, NONLINEARITIES[self.nonlinearity]) if is_monotone else None

    def volterra_kernel(self, order: int, lags: int) -> Array:
        return reduce(np.multiply.outer, [self._factor(order, lags)] * order) if order else np.zeros(())

    def volterra_mass(self, order: int, lags: int, amplitude: float) -> Array:
        size = amplitude * np.abs(self._factor(order, lags))
        through = np.cumsum(size)
        before = np.append(0.0, through[:-1])
        return size * sum(through**k * before ** (order - 1 - k) for k in range(order))


@dataclass(frozen=True)
class Hammerstein(Cascade):
    """y = rho * f(x): a pointwise nonlinearity, then a kernel target."""

    def respond(self, x: Array) -> Array:
        return self.linear.respond(NONLINEARITIES[self.nonlinearity](x))

    def hammerstein_form(self) -> HammersteinForm | None:
        """On the law's whole range, or else on the side of 0 where f varies most."""
        f, (low, high) = NONLINEARITIES[self.nonlinearity], self.law.support
        turn = min(max(0.0, low), high)
        intervals = [(low, high)] if self.nonlinearity in INCREASING else [(turn, high), (low, turn)]
        spans = [np.ptp(f(np.array(interval))) for interval in intervals]
        return HammersteinForm(self.linear, f, intervals[np.argmax(spans)]) if max(spans) > 0 else None

    def volterra_kernel(self, order: int, lags: int) -> Array:
        kernel = np.zeros((lags,) * order)
        if order:
            kernel[np.diag_indices(lags, order)] = self._factor(order, lags)
        return kernel

    def volterra_mass(self, order: int, lags: int, amplitude: float) -> Array:
        return amplified(np.abs(self._factor(order, lags)), amplitude, order)
