"""The kernels and their tails. A tail is summed over its first lags, and the rest is enclosed in closed form."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy

import seqtheory as st

SUMMED_LAGS = 4096  # cheap, and the enclosure of the rest is then only about one of these taps wide
ROUNDING = 1e-12  # of the sum, taken outwards


def _with_head(target: st.KernelTarget, start: int, p: int, rest: tuple[float, float]) -> tuple[float, float]:
    head = float(np.sum(np.abs(target.kernel(np.arange(start, start + SUMMED_LAGS))) ** p))
    return (head + rest[0]) ** (1 / p) * (1 - ROUNDING), (head + rest[1]) ** (1 / p) * (1 + ROUNDING)


@dataclass(frozen=True)
class Fractional(st.KernelTarget):
    """The fractional sum (1 - B)^-order, B the unit delay: rho(s) = Gamma(s + order) / (Gamma(order) s!).

    A negative order is a fractional difference. By Gautschi's inequality, |Gamma(order) rho(s)| lies between
    (s + 1)^(order - 1) and (s + min(order, 0))^(order - 1) for s >= 1, so tails lie between two Hurwitz zeta values.
    The kernel is summable for order < 0, and square-summable for order < 1/2.
    """

    order: float = 0.2
    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < abs(self.order) < 1:
            raise st.InputError(f"target fractional: order={self.order} must lie in (-1, 1) and not be 0.")

    def kernel(self, lags: np.ndarray) -> np.ndarray:
        return scipy.special.poch(lags + 1.0, self.order - 1) / math.gamma(self.order)

    def tail(self, start: int, p: int) -> tuple[float, float]:
        power, first = p * (1 - self.order), start + SUMMED_LAGS
        if power <= 1:
            return math.inf, math.inf
        sums = scipy.special.zeta(power, [first + 1, first + min(self.order, 0)])
        under, over = sums / abs(math.gamma(self.order)) ** p
        return _with_head(self, start, p, (float(under), float(over)))


@dataclass(frozen=True)
class StretchedExponential(st.KernelTarget):
    """Kohlrausch relaxation: rho(s) = exp(-(s / timescale)^shape), with 0 < shape <= 1.

    It falls, so its sum from lag n lies between its integrals from n and from n - 1: incomplete gamma functions.
    """

    shape: st.Fraction = 0.5
    timescale: st.Positive = 4.0
    revision: ClassVar[int] = 1

    def kernel(self, lags: np.ndarray) -> np.ndarray:
        return np.exp(-((lags / self.timescale) ** self.shape))

    def tail(self, start: int, p: int) -> tuple[float, float]:
        order, edges = 1 / self.shape, start + SUMMED_LAGS - np.array([0.0, 1.0])
        whole = self.timescale * scipy.special.gamma(order + 1) * p**-order
        if not math.isfinite(whole):
            return 0.0, math.inf
        under, over = whole * scipy.special.gammaincc(order, p * (edges / self.timescale) ** self.shape)
        return _with_head(self, start, p, (float(under), float(over)))
