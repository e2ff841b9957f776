"""Barron functions: means of cos(w.x) over a distribution of frequencies w."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from seqtheory.core.function import Activation, Function, Mixture
from seqtheory.families.static.regions import Cube, GaussianSpace, Region
from seqtheory.families.static.targets.smooth import Dimension
from seqtheory.numerics.arrays import Array

Moderate = Annotated[float, pydantic.Field(gt=0, le=32)]  # the limit that QUADRATURE_NODES serves
QUADRATURE_NODES = 256  # Gauss's rule then integrates exp(iwx) over [-1, 1] to rounding, for every w up to 4 * 32


@dataclass(frozen=True)
class Bell(Function):
    """exp(-|x|^2 / 2) under standard normal inputs: the mean of cos(w.x) for standard normal w."""

    default_norm: ClassVar[str] = "l2"
    dimension: Dimension = 4

    def evaluate(self, x: Array) -> Array:
        return np.exp(-np.square(x).sum(axis=1) / 2)

    @property
    def region(self) -> Region:
        return GaussianSpace(self.dimension)

    def mixture(self, activation: Activation) -> Mixture | None:
        def draw(rng: np.random.Generator, count: int) -> tuple[Array, Array, Array]:
            return rng.standard_normal((count, self.dimension)), np.zeros(count), np.ones(count)

        variance = (1 + 5 ** (-self.dimension / 2)) / 2 - 3 ** (-self.dimension / 2)
        return Mixture(0.0, 1.0, math.sqrt(variance), draw) if activation == "cosine" else None


@dataclass(frozen=True)
class Barron(Function):
    """A band-limited wave on [-1, 1]^dimension: an infinite-width network of cosine, threshold or ReLU units.

    It is the mean of cos(w.x), where each w_i is uniform on (frequency +- bandwidth) / sqrt(dimension). That scaling
    keeps the spread of w.x, and of the function's values, the same in every dimension.
    """

    default_norm: ClassVar[str] = "l2"
    dimension: Dimension = 4
    frequency: Moderate = 3.0
    bandwidth: Moderate = 1.5

    def evaluate(self, x: Array) -> Array:
        return np.cos(self._centre * x.sum(axis=1)) * self._envelope(x).prod(axis=1)

    @property
    def region(self) -> Region:
        return Cube(self.dimension, -1.0, 1.0)

    def derivative_bound(self, order: int) -> float:
        return (self._centre + self._spread) ** order

    def mixture(self, activation: Activation) -> Mixture:
        if activation != "cosine":
            return self._ridge_mixture(activation)

        def draw(rng: np.random.Generator, count: int) -> tuple[Array, Array, Array]:
            return self._frequencies(rng, count), np.zeros(count), np.ones(count)

        return Mixture(0.0, 1.0, math.sqrt(self._cosine_variance()), draw)

    def _cosine_variance(self) -> float:
        """E cos(w.x)^2 = (1 + f(2x)) / 2. The means of f(2x) and of f(x)^2 are products over the coordinates."""
        x, weights = np.polynomial.legendre.leggauss(QUADRATURE_NODES)
        wave, power = np.cos(2 * self._centre * x), self._envelope(x) ** 2
        doubled, steady, beating = (
            (weights @ factor / 2) ** self.dimension for factor in (wave * self._envelope(2 * x), power, wave * power)
        )
        return max(float(1 + doubled - steady - beating) / 2, 0.0) + 1e-12  # Rounding must not lower a bound.

    def _ridge_mixture(self, activation: Activation) -> Mixture:
        """For |t| <= R, 1 - cos t is the integral over b in [0, R] of sin(b) 1{|t| >= b}, and of cos(b) relu(|t| - b).

        With t = w.x, the mean square of a unit, times the variation, is at most E|t| for thresholds and E|t|^3 / 3 for
        ReLUs. Given w, E t^2 = |w|^2 / 3 and E t^4 <= |w|^4 / 3.
        """
        phase = 0.0 if activation == "threshold" else math.pi / 2
        start, end = _area(phase), _area(phase + self.dimension * (self._centre + self._spread))

        def draw(rng: np.random.Generator, count: int) -> tuple[Array, Array, Array]:
            directions = self._frequencies(rng, count) * rng.choice([-1.0, 1.0], (count, 1))
            arches, rest = np.divmod(rng.uniform(start, end, count), 2.0)
            return directions, phase - math.pi * arches - np.arccos(1 - rest), 2 * (arches % 2) - 1

        second = self.frequency**2 + self.bandwidth**2 / 3
        scatter = 4 * (self.frequency * self.bandwidth) ** 2 / 3 + 4 * self.bandwidth**4 / 45
        fourth = second**2 + scatter / self.dimension  # E|w|^4, as `second` is E|w|^2.
        moment = math.sqrt(second / 3) if activation == "threshold" else (fourth / 3) ** 0.75 / 3
        variation = 2 * (end - start)
        return Mixture(1.0, variation, math.sqrt(variation * moment), draw)

    def _frequencies(self, rng: np.random.Generator, count: int) -> Array:
        return self._centre + self._spread * rng.uniform(-1.0, 1.0, (count, self.dimension))

    def _envelope(self, x: Array) -> Array:
        return np.sinc(self._spread / math.pi * x)

    @property
    def _centre(self) -> float:
        return self.frequency / math.sqrt(self.dimension)

    @property
    def _spread(self) -> float:
        return self.bandwidth / math.sqrt(self.dimension)


def _area(t: float) -> float:
    """The integral of |sin| over [0, t]."""
    arches, rest = divmod(t, math.pi)
    return 2 * arches + 2 * math.sin(rest / 2) ** 2
