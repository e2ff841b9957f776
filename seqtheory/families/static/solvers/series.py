"""Fits by polynomials and trigonometric polynomials."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.function import as_function, cube_of
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.families.static.architectures.series import Expansion
from seqtheory.families.static.bounds.series import minimax_fit
from seqtheory.families.static.hypotheses import basis_of, lacks_basis
from seqtheory.numerics.arrays import Array

MIN_CELLS = 1024  # of the quadrature, so that a narrow fit still sees a rough target
NODES_PER_CELL = 4  # exact to degree 7, on cells of at most a quarter of the shortest wave
REWEIGHTINGS = 12  # each costs a least-squares fit, and gains less than the last
SMALLEST_ERROR = 1e-2  # as a share of the mean; it caps the weight of a point where the error vanishes


@dataclass(frozen=True)
class SeriesFit(Solver, ABC):
    """Finds the coefficients of all `width` orders of the basis."""

    family: ClassVar[str] = "construct"

    def declines(self, problem: Problem) -> str | None:
        return lacks_basis(problem)

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        return self.identity()

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        assert isinstance(problem.architecture, Expansion)
        for job in jobs:
            coefficients = self._coefficients(problem, job.budget["width"])
            weights = problem.architecture.from_coefficients(coefficients, cube_of(problem.target))
            yield Solution(job, weights, {"construction": self.name})

    @abstractmethod
    def _coefficients(self, problem: Problem, width: int) -> Array: ...


@dataclass(frozen=True)
class Minimax(SeriesFit):
    """The polynomial, or trigonometric polynomial, of least sup error, by Remez's exchange."""

    priority: ClassVar[int] = 33

    def declines(self, problem: Problem) -> str | None:
        return super().declines(problem) or (None if problem.norm == "sup" else "minimises the sup norm only")

    def _coefficients(self, problem: Problem, width: int) -> Array:
        return minimax_fit(problem, width).coefficients


@dataclass(frozen=True)
class LeastSquares(SeriesFit):
    """The orthogonal projection in L2: the Fourier or Legendre partial sum."""

    priority: ClassVar[int] = 31

    def _coefficients(self, problem: Problem, width: int) -> Array:
        return _weighted_fit(*_quadrature(problem, width))


@dataclass(frozen=True)
class LeastDeviations(SeriesFit):
    """A polynomial, or trigonometric polynomial, of nearly least L1 error, by reweighted least squares."""

    priority: ClassVar[int] = 32

    def declines(self, problem: Problem) -> str | None:
        return super().declines(problem) or (None if problem.norm == "l1" else "minimises the l1 norm only")

    def _coefficients(self, problem: Problem, width: int) -> Array:
        matrix, values, weights = _quadrature(problem, width)
        coefficients = _weighted_fit(matrix, values, weights)
        for _ in range(REWEIGHTINGS):
            errors = values - matrix @ coefficients
            sizes = np.abs(errors) / (weights @ np.abs(errors) or 1.0)
            coefficients += _weighted_fit(matrix, errors, weights / np.maximum(sizes, SMALLEST_ERROR))
        return coefficients


def _quadrature(problem: Problem, width: int) -> tuple[Array, Array, Array]:
    """The basis and the target at the nodes of a composite Gauss rule, and its weights, which sum to 1."""
    target, interval, basis = as_function(problem.target), cube_of(problem.target), basis_of(problem)
    edges = np.union1d(basis.grid(max(MIN_CELLS, 2 * basis.size(width))), interval.high)
    if target.breaks is not None and len(target.breaks) <= len(edges):
        edges = np.union1d(edges, target.breaks)
    nodes, weights = np.polynomial.legendre.leggauss(NODES_PER_CELL)
    halves = np.diff(edges)[:, None] / 2
    x = (edges[:-1, None] + halves * (nodes + 1)).ravel()
    return basis.matrix(x, width), target.at(x), (halves * weights).ravel() / interval.side


def _weighted_fit(matrix: Array, values: Array, weights: Array) -> Array:
    roots = np.sqrt(weights)
    scaled = matrix * roots[:, None]
    return np.linalg.solve(scaled.T @ scaled, scaled.T @ (roots * values))
