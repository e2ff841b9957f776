"""A unit for each box of a grid: the size is exponential in the number of inputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.component import Count
from seqtheory.core.function import as_function, cube_of
from seqtheory.core.problem import Problem
from seqtheory.families.static.architectures.radial import RadialNetwork
from seqtheory.families.static.hypotheses import lacks_cube, lacks_units
from seqtheory.families.static.numerics import circuits
from seqtheory.families.static.numerics.grids import Grid
from seqtheory.families.static.numerics.layers import Layer, constant, pack
from seqtheory.families.static.solvers.construction import Construction, Size
from seqtheory.numerics.arrays import Array, Arrays

RAMP = 2.0**-20  # the share of a cell over which a ReLU step rises; a steeper one magnifies rounding
MAX_BUMPS_PER_AXIS = 512  # each axis costs an eigendecomposition of this size
MIN_SHARPNESSES = 5  # tried; a fine grid gets one an octave
CUTOFF = 1e-11  # relative; smaller eigenvalues would turn rounding into heights that cancel
VALIDATION_POINTS = 1024  # rank the sharpnesses to a few per cent


@dataclass(frozen=True)
class OnGrid(Construction, ABC):
    """Uses `cells` cells on every axis, or by default as many boxes as the budget holds."""

    cells: Count | None = None

    def _grid(self, problem: Problem, budget: Budget) -> Grid:
        cube = cube_of(problem.target)
        if self.cells:
            return Grid(cube.low, cube.high, cube.inputs, (self.cells,) * cube.inputs * (self.cells > 1))
        return Grid.within(cube.low, cube.high, cube.inputs, self._boxes(cube.inputs, budget["width"]))

    @abstractmethod
    def _boxes(self, inputs: int, width: int) -> int: ...


@dataclass(frozen=True)
class BoxGrid(OnGrid):
    """Two hidden layers: steps along each axis, then one ReLU or threshold unit for each box of a grid."""

    def declines(self, problem: Problem) -> str | None:
        if problem.norm == "sup" and lacks_units(problem, "threshold"):
            return "needs threshold units in the sup norm, since ReLU boxes leave gaps at their corners"
        return lacks_cube(problem) or lacks_units(problem, "relu", "threshold")

    def _boxes(self, inputs: int, width: int) -> int:
        return width if inputs > 1 else width // 2 + 1

    def size(self, problem: Problem, budget: Budget) -> Size:
        grid = self._grid(problem, budget)
        steps = (1 if lacks_units(problem, "relu") else 2) * sum(cells - 1 for cells in grid.cells)
        into_a_box = sum(min(4, 2 * cells - 2) for cells in grid.cells)  # up to two steps of two units on each axis
        return Size(max(steps, grid.boxes), 2, 2 * steps + grid.boxes * (2 + into_a_box))

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        grid, is_relu = self._grid(problem, budget), not lacks_units(problem, "relu")
        values = grid.values(as_function(problem.target).at)
        if not grid.cells:
            return pack(constant(grid.inputs, values[0]))
        indicators = [circuits.cells(grid.low, grid.high, cells, RAMP if is_relu else None) for cells in grid.cells]
        own_cells = grid.positions() + np.cumsum([0, *grid.cells[:-1]])[:, None]
        inside_all = circuits.sums(own_cells, sum(grid.cells), (1.0 if is_relu else 0.5) - len(grid.cells))
        cut_axes = circuits.gather(range(len(grid.cells)), grid.inputs)
        steps = circuits.beside(*((axis, 1) for axis in indicators))
        return pack(circuits.chain(cut_axes, steps, [*inside_all, Layer(values[None], np.zeros(1))]))


@dataclass(frozen=True)
class BumpGrid(OnGrid):
    """A Gaussian bump on each box of a grid, interpolating at the centres; the best of a few sharpnesses is kept."""

    def declines(self, problem: Problem) -> str | None:
        return lacks_cube(problem) if isinstance(problem.architecture, RadialNetwork) else "needs radial units"

    def _boxes(self, inputs: int, width: int) -> int:
        return min(width, MAX_BUMPS_PER_AXIS**inputs)

    def size(self, problem: Problem, budget: Budget) -> Size:
        grid = self._grid(problem, budget)
        return Size(grid.boxes, 1, max(grid.boxes * (grid.inputs + 2) + 1, max(grid.cells, default=0) ** 2))

    def construct(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> Arrays:
        architecture, grid, target = problem.architecture, self._grid(problem, budget), as_function(problem.target)
        assert isinstance(architecture, RadialNetwork)
        values, (x, y) = grid.values(target.at), target.sample(np.random.default_rng(0), VALIDATION_POINTS, 1)
        offset, side, cells = values.mean(), grid.high - grid.low, max(grid.cells, default=1)
        candidates = [
            architecture.from_bumps(grid.centres(), sharpness, _heights(grid, values - offset, sharpness), offset)
            for sharpness in np.geomspace(0.5, cells, max(MIN_SHARPNESSES, cells.bit_length() + 1)) / side
        ]
        return min(candidates, key=lambda weights: np.abs(problem.model(budget, weights).predict(x) - y).mean())


def _heights(grid: Grid, values: Array, sharpness: float) -> Array:
    """A bump is a product over the axes, so the interpolation's eigenvectors are products too."""
    spectra = [
        np.linalg.eigh(np.exp(-np.square(sharpness * np.subtract.outer(middles, middles))))
        for middles in map(grid.middles, range(len(grid.cells)))
    ]
    sizes: Array = np.ones(1)
    for eigenvalues, vectors in spectra:
        sizes, values = np.kron(sizes, eigenvalues), values.reshape(len(vectors), -1).T @ vectors
    values = np.divide(values.ravel(), sizes, out=np.zeros(len(sizes)), where=sizes > CUTOFF * sizes.max())
    for _, vectors in spectra:
        values = values.reshape(len(vectors), -1).T @ vectors.T
    # A bump's mean along an axis that is left whole; 129 points give it to about one per cent.
    across = np.exp(-np.square(sharpness * (grid.high - grid.low) * np.linspace(-0.5, 0.5, 129))).mean()
    return values.ravel() / across ** (grid.inputs - len(grid.cells))
