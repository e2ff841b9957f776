"""Smooth and radial functions of several inputs."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from seqtheory.core.function import Function, Profile
from seqtheory.families.static.regions import Cube, Region, SpherePair
from seqtheory.numerics.arrays import Array

Dimension = Annotated[int, pydantic.Field(ge=1, le=1024)]  # the largest sample of points then takes 256 MB
Frequency = Annotated[float, pydantic.Field(gt=0, le=1024)]  # the widest series still resolves it


@dataclass(frozen=True)
class Wave(Function):
    """The product of cos(frequency x_i) on [0, 1]^dimension: smooth of every order."""

    dimension: Dimension = 1
    frequency: Frequency = 4.0

    def evaluate(self, x: Array) -> Array:
        return np.cos(self.frequency * x).prod(axis=1)

    @property
    def region(self) -> Region:
        return Cube(self.dimension)

    def derivative_bound(self, order: int) -> float:
        return self.frequency**order

    @property
    def breaks(self) -> Array | None:
        return np.union1d(np.arange(0.0, 1.0, math.pi / 2 / self.frequency), 1.0) if self.interval else None


@dataclass(frozen=True)
class Radial(Function):
    """cos(frequency |x|^2) on [-1, 1]^dimension: easy with two hidden layers."""

    default_norm: ClassVar[str] = "l2"
    dimension: Dimension = 4
    frequency: Frequency = 4.0

    def evaluate(self, x: Array) -> Array:
        return self._shape(np.square(x).sum(axis=1))

    @property
    def region(self) -> Region:
        return Cube(self.dimension, -1.0, 1.0)

    def derivative_bound(self, order: int) -> float:
        return {1: 2 * self.frequency, 2: 2 * self.frequency + 4 * self.frequency**2}.get(order, math.inf)

    def profile(self) -> Profile:
        return Profile(np.eye(self.dimension), 1.0, self.dimension, self._shape)

    def _shape(self, squared_length: Array) -> Array:
        return np.cos(self.frequency * squared_length)


@dataclass(frozen=True)
class Daniely(Function):
    """sin(pi d^3 <x, x'>) for two unit vectors of d = `dimension` coordinates each (Daniely 2017)."""

    default_norm: ClassVar[str] = "l2"
    dimension: Annotated[int, pydantic.Field(ge=2, le=512)] = 3

    def evaluate(self, x: Array) -> Array:
        return self._of_inner_product((x[:, : self.dimension] * x[:, self.dimension :]).sum(axis=1))

    @property
    def region(self) -> Region:
        return SpherePair(2 * self.dimension)

    def profile(self) -> Profile:
        """For unit vectors, <x, x'> = |x + x'|^2 / 2 - 1."""
        return Profile(np.tile(np.eye(self.dimension), 2), 2.0, 4.0, lambda q: self._of_inner_product(q / 2 - 1))

    def _of_inner_product(self, inner: Array) -> Array:
        return np.sin(math.pi * self.dimension**3 * inner)
