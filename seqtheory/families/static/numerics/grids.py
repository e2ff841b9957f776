"""Cubes cut into equal boxes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array

AVERAGED_POINTS = 64  # for each box: they leave an eighth of the function's spread in it
OPERATIONS = 2**24  # coordinates drawn in all: a fraction of a second


def integer_root(number: int, degree: int) -> int:
    """The largest k with k^degree <= number."""
    root = round(number ** (1 / degree))
    return root if root**degree <= number else root - 1


class Grid(NamedTuple):
    """[low, high]^inputs, whose first axes are cut into `cells` parts each. The other axes are left whole."""

    low: float
    high: float
    inputs: int
    cells: tuple[int, ...]

    @classmethod
    def within(cls, low: float, high: float, inputs: int, boxes: int) -> "Grid":
        """The finest grid of at most `boxes` boxes whose axes differ by at most one cell."""
        least = integer_root(boxes, inputs)
        finer = 0
        while (least + 1) ** (finer + 1) * least ** (inputs - finer - 1) <= boxes:
            finer += 1
        return cls(low, high, inputs, (least + 1,) * finer + (least,) * (inputs - finer) * (least > 1))

    @property
    def boxes(self) -> int:
        return math.prod(self.cells)

    def middles(self, axis: int) -> Array:
        """The middle of each cell of an axis that is cut."""
        return self.low + (self.high - self.low) * (np.arange(self.cells[axis]) + 0.5) / self.cells[axis]

    def positions(self) -> Array:
        """Each box's cell on each axis that is cut: (len(cells), boxes)."""
        return np.indices(self.cells).reshape(len(self.cells), self.boxes)

    def centres(self) -> Array:
        """The centre of each box: (boxes, inputs)."""
        centres = np.full((self.boxes, self.inputs), (self.low + self.high) / 2)
        for axis, position in enumerate(self.positions()):
            centres[:, axis] = self.middles(axis)[position]
        return centres

    def values(self, f: Callable[[Array], Array]) -> Array:
        """f at the centre of each box, averaged over the axes that are left whole."""
        points, cut = self.centres(), len(self.cells)
        count = 1 if cut == self.inputs else min(AVERAGED_POINTS, 1 + OPERATIONS // points.size)
        rng, total = np.random.default_rng(0), np.zeros(self.boxes)
        for _ in range(count):
            points[:, cut:] = rng.uniform(self.low, self.high, points[:, cut:].shape)
            total += f(points)
        return total / count
