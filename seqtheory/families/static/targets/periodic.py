"""Periodic functions of chosen regularity, on [-pi, pi]."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from seqtheory.core.function import Function, Hoelder
from seqtheory.numerics.arrays import Array


@dataclass(frozen=True)
class EulerSpline(Function):
    """A periodic function whose derivative of the given `order` is a square wave of height 1.

    It is the function that attains Favard's bound, when the width equals its `frequency`.
    """

    periodic: ClassVar[bool] = True
    order: Annotated[int, pydantic.Field(ge=1, le=12)] = 2
    frequency: Annotated[int, pydantic.Field(ge=1, le=1024)] = 1

    def evaluate(self, x: Array) -> Array:
        half_periods, phase = np.divmod(self.frequency * x, math.pi)
        return (1 - 2 * (half_periods % 2)) * self._arches[self.order](phase) / float(self.frequency) ** self.order

    def derivative_bound(self, order: int) -> float:
        if order > self.order:
            return math.inf
        arch = self._arches[self.order - order]
        return float(max(abs(arch(0.0)), abs(arch(math.pi / 2)))) / float(self.frequency) ** (self.order - order)

    @property
    def smoothness(self) -> float:
        return float(self.order)

    @property
    def breaks(self) -> Array:
        return np.linspace(-math.pi, math.pi, 4 * self.frequency + 1)

    @property
    def degree(self) -> int:
        return self.order

    @cached_property
    def _arches(self) -> list[np.polynomial.Polynomial]:
        """On [0, pi], the integrals of sign(sin t) that change sign every half period."""
        arches = [np.polynomial.Polynomial([1.0])]
        for _ in range(self.order):
            integral = arches[-1].integ()
            arches.append(integral - integral(math.pi) / 2)
        return arches


@dataclass(frozen=True)
class PeriodicCusp(Function):
    """|sin(x/2)|^exponent: periodic, with `exponent` derivatives in the Hoelder sense, unless that is even."""

    periodic: ClassVar[bool] = True
    exponent: Annotated[float, pydantic.Field(gt=0, le=16)] = 0.5

    def evaluate(self, x: Array) -> Array:
        return np.abs(np.sin(x / 2)) ** self.exponent

    def derivative_bound(self, order: int) -> float:
        """Each derivative of s^a, where s = sin(x/2), is a sum of terms s^i c^j with i + j = a, and c = cos(x/2).

        Differentiating multiplies the sum of the sizes of their coefficients by at most a/2, while every i >= 0.
        """
        return (self.exponent / 2) ** order if order <= self.exponent else math.inf

    @property
    def hoelder(self) -> Hoelder | None:
        return Hoelder(2**-self.exponent, self.exponent) if self.exponent < 1 else super().hoelder

    @property
    def smoothness(self) -> float | None:
        return self.exponent if self.exponent % 2 else None

    @property
    def breaks(self) -> Array:
        inflection = 2 * math.atan(math.sqrt(max(self.exponent - 1, 0.0)))
        return np.unique([-math.pi, -inflection, 0.0, inflection, math.pi])
