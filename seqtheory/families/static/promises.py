"""Spot checks of what a static function declares. They can refute a promise, and never prove one."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from seqtheory.families.static.numerics.pieces import EPS
from seqtheory.families.static.regions import Cube
from seqtheory.numerics.arrays import Array

MAX_ORDER = 16  # of a derivative that anything reads; by then a bound is at rounding on a fine mesh
STEPS = 1000  # along an axis; this and the next three keep the checks to milliseconds
AXES = 4
CELLS = 64
STEPS_PER_CELL = 72
STRIDES = (1, 8, 60, 500)  # short steps show a steep spot, and long ones lift high differences above the noise
STRIDES_IN_CELL = (1, 6, 24)  # likewise; each divides STEPS_PER_CELL
TOLERANCE = 1e-6  # of the function's size, so that values computed in float32 pass


class DifferenceBound(NamedTuple):
    """The promise that a difference of this order, at the spacing h, is at most constant h^power."""

    name: str
    constant: float
    order: int
    power: float


class Sample:
    """A function's values on even grids along the first axes of a cube, and the noise that they may carry."""

    def __init__(self, f: Callable[[Array], Array], cube: Cube, periodic: bool) -> None:
        points, grid = cube.draw(np.random.default_rng(0), CELLS), np.linspace(cube.low, cube.high, STEPS + 1)
        axes = np.eye(min(AXES, cube.inputs), cube.inputs, dtype=bool)
        lines = np.array([f(np.where(axis, grid[:, None], points[:1])) for axis in axes])
        size = max(np.abs(lines).max(), np.abs(f(points)).max())
        sensitivity = np.abs(np.diff(lines)).max() * STEPS * (max(-cube.low, cube.high) / cube.side)  # |x f'(x)|
        self.f, self.step = f, cube.side / STEPS
        self.noise = TOLERANCE * size + 16 * EPS * sensitivity
        self.lines = np.tile(lines[:, :-1], 2) if periodic else lines

    def broken_constants(self, bounds: list[DifferenceBound]) -> Iterator[str]:
        for name, constant, order, power in bounds:
            least = 0.0
            for stride in STRIDES:
                difference = np.abs(np.diff(self.lines[:, ::stride], order)).max(initial=0.0) - 2**order * self.noise
                if difference > 0:
                    with np.errstate(over="ignore"):
                        least = max(least, np.exp(math.log(difference) - power * math.log(stride * self.step)))
            if not constant >= least:
                yield f"{name} is {constant:.6g}, but the function's values need at least {least:.6g}"

    def broken_shapes(self, breaks: Array, degree: int | None) -> Iterator[str]:
        cells = np.arange(0, len(breaks) - 1, len(breaks) // CELLS + 1)
        x = np.linspace(breaks[cells], breaks[cells + 1], STEPS_PER_CELL + 1, axis=1)
        values = self.f(x.ravel()).reshape(x.shape)
        noise = max(self.noise, TOLERANCE * np.abs(values).max())
        for stride in STRIDES_IN_CELL:
            faults = {}
            for order, name in ((1, "monotone"), (2, "convex or concave")):
                differences = np.diff(values[:, ::stride], order)
                faults[name] = np.minimum(differences.max(axis=1), -differences.min(axis=1)) > 4 * noise
            if degree is not None:
                highest = np.abs(np.diff(values[:, ::stride], degree + 1)).max(axis=1, initial=0.0)
                faults[f"of degree {degree}"] = highest > 2.0 ** (degree + 1) * noise
            for name, fault in faults.items():
                if fault.any():
                    a, b = x[fault.argmax(), [0, -1]]
                    yield f"between the breaks {a:.6g} and {b:.6g} it is not {name}"
