"""Deep ReLU networks assembled from parts, with sparse matrices. A circuit is a list of layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from seqtheory.families.static.numerics.layers import Layer, interpolant
from seqtheory.numerics.arrays import Array

Circuit = list[Layer]


def affine(matrix: Any, bias: Any = 0.0) -> Circuit:
    """The circuit of no hidden layer."""
    matrix = scipy.sparse.csr_array(matrix, dtype=np.float64)
    return [Layer(matrix, np.zeros(matrix.shape[0]) + bias)]


def sums(indices: Array, inputs: int, offset: float = 0.0) -> Circuit:
    """Output i is `offset` plus the inputs indices[:, i]."""
    rows = np.tile(np.arange(indices.shape[1]), len(indices))
    matrix = scipy.sparse.coo_array((np.ones(len(rows)), (rows, indices.ravel())), (indices.shape[1], inputs))
    return affine(matrix, offset)


def gather(indices: Sequence[int], inputs: int) -> Circuit:
    """Output i is input indices[i]."""
    return sums(np.array([indices], dtype=np.int64), inputs)


def chain(*circuits: Circuit) -> Circuit:
    """Each circuit applied to the output of the one before. The two affine maps at a joint become one."""
    layers = list(circuits[0])
    for first, *rest in circuits[1:]:
        last = layers.pop()
        matrix = scipy.sparse.csr_array(first.matrix) @ scipy.sparse.csr_array(last.matrix)
        layers += [Layer(matrix, first.matrix @ last.bias + first.bias), *rest]
    return layers


def beside(*groups: tuple[Circuit, int]) -> Circuit:
    """So many copies of each circuit, each copy with inputs and outputs of its own. All must be equally deep."""
    circuits, counts = zip(*((circuit, count) for circuit, count in groups if count), strict=True)
    layers = []
    for row in zip(*circuits, strict=True):
        copies = list(zip(row, counts, strict=True))
        blocks = [scipy.sparse.kron(scipy.sparse.eye_array(n), layer.matrix, "csr") for layer, n in copies]
        biases = [np.tile(layer.bias, n) for layer, n in copies]
        layers.append(Layer(scipy.sparse.block_diag(blocks, "csr"), np.concatenate(biases)))
    return layers


def sawtooth(pieces: int) -> Circuit:
    """On [0, 1], the function that goes from 0 to 1 and back in `pieces` straight pieces, with as many units."""
    return interpolant(np.linspace(0.0, 1.0, pieces + 1), np.arange(pieces + 1) % 2.0)


def square(pieces: int, depth: int, centre: float = 0.0) -> Circuit:
    """On [0, 1], the interpolant of (x - centre)^2 in pieces^depth equal steps, with pieces + 1 units a layer.

    With g(t) = t (1 - t) and its interpolant G in `pieces` steps, g = G + g(sawtooth) / pieces^2. So each layer takes
    the next term from a running sum, which stays above the parabola and so passes a ReLU unchanged.
    """
    knots = np.linspace(0.0, 1.0, pieces + 1)
    (units, fold), (_, arch) = sawtooth(pieces), interpolant(knots, knots * (1 - knots))
    hidden = Layer(
        scipy.sparse.block_diag([units.matrix, scipy.sparse.eye_array(1)], "csr"), np.append(units.bias, 0.0)
    )
    steps = [
        [hidden, *affine(np.block([[fold.matrix, 0.0], [-arch.matrix * math.pow(pieces, -2 * level), 1.0]]))]
        for level in range(depth)
    ]
    return chain(affine([[1.0], [1 - 2 * centre]], [0.0, centre**2]), *steps, gather([1], 2))


def multiply(pieces: int, depth: int) -> Circuit:
    """On [0, 1]^2, xy = ((x + y)/2)^2 - ((x - y)/2)^2, to within pieces^(-2 depth) / 4.

    For even `pieces` the result stays in [0, 1], and is 0 when a factor is.
    """
    squares = beside((square(pieces, depth), 1), (square(pieces, depth, centre=0.5), 1))
    return chain(affine([[0.5, 0.5], [0.5, -0.5]], [0.0, 0.5]), squares, affine([[1.0, -1.0]]))


def hats(cells: int) -> Circuit:
    """On [0, 1], the cells + 1 hat functions of an even grid, and then x itself, from `cells` units."""
    bends = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(cells + 1, cells)).tolil()
    bends[0, 0] = -1.0
    readout = scipy.sparse.vstack([bends, scipy.sparse.eye_array(1, cells) / cells])
    return [*affine(np.full((cells, 1), cells), -np.arange(cells)), *affine(readout, np.arange(cells + 2) == 0)]


def cells(low: float, high: float, count: int, ramp: float | None) -> Circuit:
    """The indicators of `count` equal cells of [low, high], as differences of steps.

    A step is two ReLUs that rise over the share `ramp` of a cell; without `ramp`, it is one threshold unit.
    """
    edges, cell = np.linspace(low, high, count + 1, retstep=True)
    ones, inner = np.ones((count - 1, 1)), edges[1:-1]
    differences = scipy.sparse.eye_array(count, count - 1, k=-1) - scipy.sparse.eye_array(count, count - 1)
    if ramp is None:
        return [Layer(ones, -inner), *affine(differences, np.arange(count) == 0)]
    slope = 1 / (ramp * cell)
    units = Layer(np.vstack([ones, ones]) * slope, np.append(0.5 - slope * inner, -0.5 - slope * inner))
    return [units, *affine(scipy.sparse.hstack([differences, -differences]), np.arange(count) == 0)]
