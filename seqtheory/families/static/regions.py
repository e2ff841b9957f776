"""Regions: where a static function is approximated, each with the probability that weighs its L1 and L2 norms."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array


@dataclass(frozen=True)
class Region:
    """A set of points with `inputs` coordinates, and a probability on it."""

    inputs: int

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Independent points: (count, inputs)."""
        return self.from_normal(rng.standard_normal((count, self.inputs)))

    def from_normal(self, z: Array) -> Array:
        """A map that takes the standard normal probability to the region's."""
        return self.project(z)

    def project(self, x: Array) -> Array:
        """The nearest point of the region to each row of `x`."""
        return x

    def landmarks(self) -> Array:
        """Points where a function is often extreme, and which in many dimensions no draw comes near."""
        return np.empty((0, self.inputs))


@dataclass(frozen=True)
class Cube(Region):
    """[low, high]^inputs, with the uniform probability."""

    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if self.inputs < 1 or not 0 < self.side < math.inf:
            raise InputError(f"{self}: a cube needs at least one input, and finite limits with low below high.")

    @property
    def side(self) -> float:
        return self.high - self.low

    @property
    def middle(self) -> float:
        return self.low + self.side / 2

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return rng.uniform(self.low, self.high, (count, self.inputs))

    def from_normal(self, z: Array) -> Array:
        return self.project(self.low + self.side * scipy.special.ndtr(z))

    def project(self, x: Array) -> Array:
        return np.clip(x, self.low, self.high)

    def landmarks(self) -> Array:
        return np.outer([self.low, self.middle, self.high], np.ones(self.inputs))


@dataclass(frozen=True)
class GaussianSpace(Region):
    """All of R^inputs, with the standard normal probability."""

    def landmarks(self) -> Array:
        return np.zeros((1, self.inputs))


@dataclass(frozen=True)
class SpherePair(Region):
    """Two independent, uniform unit vectors of inputs / 2 coordinates each, side by side."""

    def project(self, x: Array) -> Array:
        halves = x.reshape(len(x), 2, -1)
        return (halves / np.linalg.norm(halves, axis=2, keepdims=True)).reshape(x.shape)
