"""Lipschitz and Hoelder functions on an interval."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import pydantic

from seqtheory.core.component import Fraction, Natural, Positive
from seqtheory.core.function import Activation, Function, Hoelder, Mixture
from seqtheory.families.static.regions import Cube
from seqtheory.numerics.arrays import Array

MAX_FOLDS = 22  # its breaks and a network's knots then fit the limit on tracked pieces


@dataclass(frozen=True)
class Ramp(Function):
    """slope * x on [0, 1]: the Lipschitz function that threshold units find hardest."""

    breaks = np.array([0.0, 1.0])
    degree = 1
    slope: Positive = 1.0

    def evaluate(self, x: Array) -> Array:
        return self.slope * x

    def derivative_bound(self, order: int) -> float:
        return self.slope if order == 1 else 0.0

    def mixture(self, activation: Activation) -> Mixture | None:
        """x is the mean of 1{x >= b} for b uniform on [0, 1]. The units have mean square 1/2, and x has 1/3."""

        def draw(rng: np.random.Generator, count: int) -> tuple[Array, Array, Array]:
            return np.ones((count, 1)), -rng.random(count), np.ones(count)

        return Mixture(0.0, self.slope, self.slope / math.sqrt(6), draw) if activation == "threshold" else None


@dataclass(frozen=True)
class BrokenLine(Function):
    """A function that is straight between its breaks, and has a corner."""

    degree = 1
    smoothness = 1.0


@dataclass(frozen=True)
class SingleRelu(BrokenLine):
    """A single ReLU, max(0, x) on [-1, 1]."""

    region = Cube(1, -1.0, 1.0)
    breaks = np.array([-1.0, 0.0, 1.0])

    def evaluate(self, x: Array) -> Array:
        return np.maximum(x, 0.0)

    def derivative_bound(self, order: int) -> float:
        return 1.0 if order == 1 else math.inf


@dataclass(frozen=True)
class Zigzag(BrokenLine):
    """A Lipschitz function on [0, 1]: slopes of +-lipschitz, which turn at random points."""

    lipschitz: Positive = 1.0
    turns: Annotated[int, pydantic.Field(ge=1, le=2**20)] = 7
    seed: Natural = 0

    def evaluate(self, x: Array) -> Array:
        return np.interp(x, self.breaks, self._values)

    def derivative_bound(self, order: int) -> float:
        return self.lipschitz if order == 1 else math.inf

    @cached_property
    def breaks(self) -> Array:
        return np.union1d([0.0, 1.0], np.random.default_rng(self.seed).random(self.turns))

    @cached_property
    def _values(self) -> Array:
        steps = np.diff(self.breaks)
        return self.lipschitz * np.append(0.0, np.cumsum(steps * (-1.0) ** np.arange(len(steps))))


@dataclass(frozen=True)
class Tent(BrokenLine):
    """The tent map on [0, 1], composed `folds` times: a sawtooth of 2^folds pieces."""

    folds: Annotated[int, pydantic.Field(ge=1, le=MAX_FOLDS)] = 4

    def evaluate(self, x: Array) -> Array:
        teeth = x * 2.0 ** (self.folds - 1)
        return 2 * np.abs(teeth - np.rint(teeth))

    def derivative_bound(self, order: int) -> float:
        return 2.0**self.folds if order == 1 else math.inf

    @property
    def breaks(self) -> Array:
        return np.linspace(0.0, 1.0, 2**self.folds + 1)


@dataclass(frozen=True)
class Cusp(Function):
    """|x|^exponent on [-1, 1]: Hoelder continuous of that exponent, and no smoother."""

    region = Cube(1, -1.0, 1.0)
    breaks = np.array([-1.0, 0.0, 1.0])
    exponent: Fraction = 0.5

    def evaluate(self, x: Array) -> Array:
        return np.abs(x) ** self.exponent

    @property
    def hoelder(self) -> Hoelder:
        return Hoelder(1.0, self.exponent)

    @property
    def smoothness(self) -> float:
        return self.exponent
