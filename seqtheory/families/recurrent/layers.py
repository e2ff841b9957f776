"""The weights of a stack of recurrent layers, taken apart and put together."""

from collections.abc import Sequence

import numpy as np

from seqtheory.numerics.arrays import Array, Arrays

STACKED = ("W", "b", "b_n")
"""The tensors that hold every layer's rows. U is the first layer's input matrix, and V holds the others'."""


def depth_of(weights: Arrays) -> int:
    """The number of layers."""
    return len(weights["W"]) // len(weights["U"])


def layers_of(weights: Arrays) -> list[Arrays]:
    """Each layer's W, U, b and, in a GRU, b_n, from the input up."""
    depth = depth_of(weights)
    parts = {name: np.split(weights[name], depth) for name in STACKED if name in weights}
    parts["U"] = [weights["U"], *(np.split(weights["V"], depth - 1) if depth > 1 else [])]
    return [{name: each[index] for name, each in parts.items()} for index in range(depth)]


def stacked(layers: Sequence[Arrays], C: Array, c: Array) -> Arrays:
    """The weights of the network with these layers and the output C h + c."""
    first, *upper = layers
    weights = {name: np.concatenate([layer[name] for layer in layers]) for name in STACKED if name in first}
    weights |= {"U": first["U"], "C": C, "c": c}
    return weights | {"V": np.concatenate([layer["U"] for layer in upper])} if upper else weights
