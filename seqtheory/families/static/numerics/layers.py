"""Feedforward networks as lists of affine layers. An activation follows every layer but the last."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array, Arrays

BLOCK = 2**17  # activations computed at a time: 1 MB, which stays in the cache
MIN_ROWS = 16  # in a block, to share the cost of reading the weights

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: np.maximum(z, 0.0, out=z),
    "threshold": lambda z: np.greater_equal(z, 0.0, out=z),
    "cosine": lambda z: np.cos(z, out=z),
}
"""Each overwrites its argument."""


class Layer(NamedTuple):
    """h -> matrix h + bias. `matrix` is (units, previous units): a NumPy array or a SciPy sparse array."""

    matrix: Any
    bias: Array

    def __call__(self, h: Array) -> Array:
        """Apply to columns: (previous units, batch) to (units, batch)."""
        z = self.matrix @ h
        z += self.bias[:, None]
        return z


def shallow(directions: Array, biases: Array, readout: Array, offset: float) -> list[Layer]:
    """offset + sum_j readout_j activation(directions_j . x + biases_j)."""
    return [Layer(directions, biases), Layer(readout[None], np.array([offset]))]


def constant(inputs: int, value: float) -> list[Layer]:
    """A constant, with one idle unit."""
    return shallow(np.zeros((1, inputs)), np.zeros(1), np.zeros(1), value)


def interpolant(knots: Array, values: Array) -> list[Layer]:
    """The ReLU network, with a unit at each knot but the last, that joins the values by straight lines."""
    slopes = np.diff(values) / np.diff(knots)
    return shallow(np.ones((len(slopes), 1)), -knots[:-1], np.diff(slopes, prepend=0.0), values[0])


def in_blocks(apply: Callable[[Array], Array], x: Array, units: int) -> Array:
    """`apply` on a few rows of `x` at a time, where each row needs `units` activations."""
    rows = max(MIN_ROWS, BLOCK // units)
    return np.concatenate([apply(x[start : start + rows]) for start in range(0, max(len(x), 1), rows)])


def forward(layers: list[Layer], activation: str, x: Array) -> Array:
    """The network's output: (batch, inputs) to (batch, outputs)."""

    def apply(rows: Array) -> Array:
        h = rows.T
        for layer in layers[:-1]:
            h = ACTIVATIONS[activation](layer(h))
        return layers[-1](h).T

    return in_blocks(apply, x, max(len(layer.bias) for layer in layers))


def pack(layers: list[Layer]) -> Arrays:
    """The weights, named as in the torch module. A large, mostly empty matrix is kept as indices and values."""
    weights = {}
    for number, (matrix, bias) in enumerate(layers):
        entries = matrix.shape[0] * matrix.shape[1]
        if isinstance(matrix, np.ndarray):
            arrays = {"weight": matrix}
        elif entries <= max(1024, 4 * matrix.nnz):  # 8 kB, or about the three numbers of each sparse entry
            arrays = {"weight": matrix.toarray()}
        else:
            sparse = matrix.tocoo()
            arrays = {"indices": np.array(sparse.coords, dtype=np.int64), "values": sparse.data}
        for name, array in (arrays | {"bias": bias}).items():
            weights[f"layers.{number}.{name}"] = np.ascontiguousarray(array)
    return weights


def sizes(weights: Arrays) -> list[int]:
    """The number of units in each layer, the output layer last."""
    return [len(weights[f"layers.{number}.bias"]) for number in range(sum(key.endswith(".bias") for key in weights))]


def unpack(weights: Arrays, inputs: int) -> list[Layer]:
    """The inverse of `pack`."""
    layers = []
    for number, units in enumerate(sizes(weights)):
        prefix = f"layers.{number}."
        if prefix + "weight" in weights:
            matrix = weights[prefix + "weight"]
        else:
            entries = weights[prefix + "values"], tuple(weights[prefix + "indices"])
            matrix = scipy.sparse.csr_array(entries, (units, inputs))
        layers.append(Layer(matrix, weights[prefix + "bias"]))
        inputs = units
    return layers
