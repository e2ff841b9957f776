"""Haar systems on an interval: a combination of n functions of a basis has fewer than n zeros, unless it is 0.

`width` m spans the degrees below m, with `size(m)` functions. `grid` gives ascending points, spaced as their zeros are.
`matrix` holds each function at each point, (len(x), size), and `evaluate` is `matrix @ coefficients` without it.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from seqtheory.numerics.arrays import Array


@dataclass(frozen=True)
class Fourier:
    """1, then cos(kx), then sin(kx), for k = 1..width-1, on the period that begins at `low`."""

    low: float = -np.pi
    periodic: ClassVar[bool] = True

    def size(self, width: int) -> int:
        return 2 * width - 1

    def grid(self, count: int) -> Array:
        return np.linspace(self.low, self.low + 2 * np.pi, count, endpoint=False)

    def matrix(self, x: Array, width: int) -> Array:
        powers = np.vander(np.exp(1j * x), width, increasing=True)
        return np.hstack([powers.real, powers.imag[:, 1:]])

    def evaluate(self, coefficients: Array, x: Array) -> Array:
        return polynomial.polyval(np.exp(1j * x), self.amplitudes(coefficients)).real

    def amplitudes(self, coefficients: Array) -> Array:
        """The c_k for which the combination is the real part of sum_k c_k exp(ikx)."""
        cosines, sines = np.split(coefficients[1:], 2)
        return np.append(coefficients[0], cosines - 1j * sines)


@dataclass(frozen=True)
class Chebyshev:
    """The Chebyshev polynomials T_0..T_{width-1} of [low, high]."""

    low: float
    high: float
    periodic: ClassVar[bool] = False

    def size(self, width: int) -> int:
        return width

    def grid(self, count: int) -> Array:
        return np.interp(chebyshev.chebpts2(count), [-1, 1], [self.low, self.high])

    def matrix(self, x: Array, width: int) -> Array:
        return chebyshev.chebvander(self.standardise(x), width - 1)

    def evaluate(self, coefficients: Array, x: Array) -> Array:
        return chebyshev.chebval(self.standardise(x), coefficients)

    def standardise(self, x: Array) -> Array:
        """[low, high] mapped to [-1, 1]."""
        return (x - (self.low + self.high) / 2) * (2 / (self.high - self.low))


Basis = Fourier | Chebyshev
