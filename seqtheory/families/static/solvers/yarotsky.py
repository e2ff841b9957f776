"""Yarotsky's deep ReLU networks, whose error in a product falls exponentially with the depth."""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pydantic

from seqtheory.core.architecture import Budget
from seqtheory.core.component import Count
from seqtheory.core.function import Function, as_function, cube_of
from seqtheory.core.problem import Details, Problem
from seqtheory.families.static.bounds.depth import schedule_of
from seqtheory.families.static.hypotheses import lacks_cube, lacks_monomials, lacks_units, monomials_of
from seqtheory.families.static.numerics import circuits
from seqtheory.families.static.numerics.grids import integer_root
from seqtheory.families.static.numerics.layers import pack
from seqtheory.families.static.numerics.products import FINEST, Precision, Product, Schedule, balanced, rounds_for
from seqtheory.families.static.solvers.construction import Construction, Size
from seqtheory.numerics.arrays import Array, Arrays

UNITS_PER_PRODUCT = 6  # two squares of three units
POINTS_PER_MONOMIAL = 8  # keeps the least squares on random points well conditioned


@dataclass(frozen=True)
class YarotskyPolynomial(Construction):
    """Squares from sawtooth layers (S3), products from squares, and polynomials from products."""

    def declines(self, problem: Problem) -> str | None:
        return lacks_monomials(problem) or lacks_units(problem, "relu")

    def size(self, problem: Problem, budget: Budget) -> Size:
        schedule = schedule_of(problem)
        precision = schedule.precision(budget["width"], budget["depth"]) or Precision(2, 1)
        width, depth = schedule.width(precision.pieces), len(schedule.rounds) * precision.depth
        return Size(width, depth, precision.weights(width, len(schedule.rounds)))

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        schedule, terms = schedule_of(problem), monomials_of(problem)
        precision = schedule.precision(budget["width"], budget["depth"])
        assert precision
        total = circuits.affine([[c for factors, c in terms.items() if factors]], terms.get((), 0.0))
        return pack(circuits.chain(schedule.circuit(problem.target.signature.inputs, precision), total))


@dataclass(frozen=True)
class YarotskySmooth(Construction):
    """A smooth function on a cube: hat functions on a grid, times local polynomials of degree below `order`.

    The width sets the cells on each axis, unless `cells` does; the depth sets the precision of the products. Least
    squares near each node stands in for the Taylor polynomial, so no derivative is needed.
    """

    order: Annotated[int, pydantic.Field(ge=2, le=8)] = 3
    cells: Count | None = None

    def declines(self, problem: Problem) -> str | None:
        return lacks_cube(problem) or lacks_units(problem, "relu")

    def size(self, problem: Problem, budget: Budget) -> Size:
        inputs = problem.target.signature.inputs
        width = self._units_per_node(inputs) * (self._cells(inputs, budget) + 1) ** inputs
        precision, rounds = self._precision(inputs, budget), self._rounds(inputs)
        return Size(width, 1 + rounds * precision.depth, precision.weights(width, rounds))

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        cube = cube_of(problem.target)
        inputs, cells = cube.inputs, self._cells(cube.inputs, budget)
        nodes = np.indices((cells + 1,) * inputs).reshape(inputs, -1).T
        monomials = [m for n in range(self.order) for m in itertools.combinations_with_replacement(range(inputs), n)]
        coefficients = _local_polynomials(as_function(problem.target), nodes, cells, monomials)
        schedule = Schedule.of(_terms(nodes, cells, monomials))
        to_unit_cube = circuits.affine(np.eye(inputs) / cube.side, -cube.low / cube.side)
        hats = circuits.beside((circuits.hats(cells), inputs))
        products = schedule.circuit(inputs * (cells + 2), self._precision(inputs, budget))
        return pack(circuits.chain(to_unit_cube, hats, products, circuits.affine(coefficients.reshape(1, -1))))

    def details(self, problem: Problem, budget: Budget) -> Details:
        return {"order": self.order, "cells": self._cells(problem.target.signature.inputs, budget)}

    def _units_per_node(self, inputs: int) -> int:
        return UNITS_PER_PRODUCT * math.comb(self.order - 1 + inputs, inputs)

    def _cells(self, inputs: int, budget: Budget) -> int:
        return self.cells or max(1, integer_root(budget["width"] // self._units_per_node(inputs), inputs) - 1)

    def _rounds(self, inputs: int) -> int:
        return 1 + rounds_for(max(inputs, self.order - 1))

    def _precision(self, inputs: int, budget: Budget) -> Precision:
        return Precision(2, min(max(1, (budget["depth"] - 1) // self._rounds(inputs)), rounds_for(FINEST)))


def _terms(nodes: Array, cells: int, monomials: list[tuple[int, ...]]) -> list[Product]:
    """Each node's hat times each monomial, as products of the outputs of `circuits.hats` on every axis."""
    starts = (cells + 2) * np.arange(nodes.shape[1])
    powers = [balanced([int(starts[axis]) + cells + 1 for axis in factors]) for factors in monomials[1:]]
    return [term for hat in map(balanced, (nodes + starts).tolist()) for term in (hat, *((hat, p) for p in powers))]


def _local_polynomials(target: Function, nodes: Array, cells: int, monomials: list[tuple[int, ...]]) -> Array:
    """Coefficients (nodes, monomials), in the unit cube's coordinates, of a fit on the cells around each node."""
    cube, radius = cube_of(target), min(1 / cells, 0.5)
    powers = np.array([np.bincount(factors, minlength=cube.inputs) for factors in monomials])
    stencil = np.random.default_rng(0).uniform(-1, 1, (POINTS_PER_MONOMIAL * len(powers), cube.inputs))
    centres = np.clip(nodes / cells, radius, 1 - radius)
    values = np.array([target.at(cube.low + cube.side * (centres + radius * point)) for point in stencil])
    local = np.linalg.lstsq((stencil[:, None] ** powers).prod(axis=2), values)[0]
    coefficients = np.zeros((len(nodes), len(powers)))
    for power, weight in zip(powers, local, strict=True):
        for lower in np.flatnonzero((powers <= power).all(axis=1)):
            binomial = math.prod(map(math.comb, power, powers[lower])) / radius ** power.sum()
            coefficients[:, lower] += binomial * weight * ((-centres) ** (power - powers[lower])).prod(axis=1)
    return coefficients
