"""Polynomials on [0, 1]^d."""

import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Annotated

import numpy as np
import pydantic
from numpy.polynomial import chebyshev

from seqtheory.core.component import Natural
from seqtheory.core.errors import InputError
from seqtheory.core.function import Function, HasMonomials
from seqtheory.families.static.numerics.pieces import EPS
from seqtheory.families.static.regions import Cube, Region
from seqtheory.numerics.arrays import Array

MAX_DEGREE = 64  # six rounds of products; it also bounds the cost of the exact conversion


@dataclass(frozen=True)
class Algebraic(Function, HasMonomials):
    """A function given by its monomials."""

    def evaluate(self, x: Array) -> Array:
        if self.interval:
            return self._univariate(x)
        return sum((c * x[:, factors].prod(axis=1) for factors, c in self.monomials().items()), np.zeros(len(x)))

    def derivative_bound(self, order: int) -> float:
        if self.interval:
            return float(np.abs(self._univariate.deriv(order).coef).sum())
        by_first_axis = np.zeros(self.region.inputs)
        for factors, c in self.monomials().items():
            np.add.at(by_first_axis, list(factors), abs(c) * math.perm(max(len(factors) - 1, 0), order - 1))
        return float(by_first_axis.max())

    @cached_property
    def breaks(self) -> Array | None:
        if not self.interval:
            return None
        derivatives = map(self._univariate.deriv, (1, 2))
        roots = np.concatenate([each.trim(EPS * np.abs(each.coef).max()).roots().real for each in derivatives])
        return np.union1d([0.0, 1.0], roots.clip(0.0, 1.0))

    @cached_property
    def degree(self) -> int:
        return max(map(len, self.monomials()), default=0)

    @cached_property
    def _univariate(self) -> np.polynomial.Chebyshev:
        """Converted in exact arithmetic, since monomials can cancel each other's every digit."""
        terms, series, x = self.monomials(), np.array([Fraction(0)]), np.full(2, Fraction(1, 2))
        for power in range(self.degree, -1, -1):
            series = chebyshev.chebadd(chebyshev.chebmul(series, x), [Fraction(terms.get((0,) * power, 0))])
        return np.polynomial.Chebyshev(series.astype(np.float64), [0.0, 1.0])


@dataclass(frozen=True)
class Square(Algebraic):
    """x^2 on [0, 1]."""

    def monomials(self) -> dict[tuple[int, ...], float]:
        return {(0, 0): 1.0}


@dataclass(frozen=True)
class Product(Algebraic):
    """The product of the coordinates, on [0, 1]^dimension."""

    dimension: Annotated[int, pydantic.Field(ge=2, le=MAX_DEGREE)] = 2

    def monomials(self) -> dict[tuple[int, ...], float]:
        return {tuple(range(self.dimension)): 1.0}

    @property
    def region(self) -> Region:
        return Cube(self.dimension)


@dataclass(frozen=True)
class Polynomial(Algebraic):
    """sum_k coefficients[k] x^k on [0, 1]; with `powers`, sum_k coefficients[k] prod_i x_i^powers[k][i] on a cube."""

    coefficients: Annotated[tuple[float, ...], pydantic.Field(min_length=1, max_length=4096)] = (0.0, 3.0, -8.0, 6.0)
    powers: tuple[tuple[Natural, ...], ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        rows = self._powers
        if len(rows) != len(self.coefficients) or len(set(map(len, rows))) != 1 or not rows[0]:
            raise InputError("target polynomial: powers needs a row for each coefficient, all of one length.")
        if (degree := max(map(sum, rows))) > MAX_DEGREE:
            raise InputError(f"target polynomial: the degree is {degree}; the limit is {MAX_DEGREE}.")

    def monomials(self) -> dict[tuple[int, ...], float]:
        terms: dict[tuple[int, ...], float] = defaultdict(float)
        for coefficient, row in zip(self.coefficients, self._powers, strict=True):
            terms[tuple(axis for axis, power in enumerate(row) for _ in range(power))] += coefficient
        return {factors: coefficient for factors, coefficient in terms.items() if coefficient}

    @property
    def region(self) -> Region:
        return Cube(len(self._powers[0]))

    @property
    def _powers(self) -> tuple[tuple[int, ...], ...]:
        return tuple((power,) for power in range(len(self.coefficients))) if self.powers is None else self.powers
