"""Feedforward networks: `depth` hidden layers of at most `width` units, and an affine output."""

import itertools
from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqtheory.core.architecture import Axis, Budget
from seqtheory.core.errors import InputError
from seqtheory.core.function import Activation
from seqtheory.core.target import Signature
from seqtheory.families.static.approximant import MAX_WEIGHTS, Movable
from seqtheory.families.static.numerics.layers import forward, sizes, unpack
from seqtheory.families.static.numerics.pieces import Pieces, relu_pieces, threshold_pieces
from seqtheory.families.static.regions import Cube
from seqtheory.numerics.arrays import Array, Arrays

if TYPE_CHECKING:
    import torch

WIDTH = Axis((4, 8, 16, 32, 64), 2**20)  # a million knots bring a smooth function's error to about 1e-12
DEPTH = Axis((1,), 256)  # past the 6 rounds of 26 layers that multiply 64 factors to rounding


@dataclass(frozen=True)
class Network(Movable, ABC):
    """Training fills the whole budget with dense layers; a construction may use fewer, narrower or sparse ones."""

    domains: ClassVar[tuple[str, ...]] = ("static",)
    axes: ClassVar[Mapping[str, Axis]] = {"width": WIDTH, "depth": DEPTH}
    activation: ClassVar[Activation]

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.static.modules import NetworkModule

        units = [signature.inputs, *[budget["width"]] * budget.get("depth", 1), signature.outputs]
        if (count := sum((before + 1) * after for before, after in itertools.pairwise(units))) > MAX_WEIGHTS:
            raise InputError(f"A dense network of {dict(budget)} has {count:,} weights; the limit is {MAX_WEIGHTS:,}.")
        return NetworkModule.dense(units, self.activation)

    def restore(self, budget: Budget, signature: Signature, weights: Arrays) -> "torch.nn.Module":
        import torch

        from seqtheory.families.static.modules import NetworkModule

        state = {name: torch.tensor(array) for name, array in weights.items()}
        return NetworkModule.holding(state, [signature.inputs, *sizes(weights)], self.activation)

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        return forward(unpack(weights, signature.inputs), self.activation, x)

    def moved(self, weights: Arrays, cube: Cube) -> Arrays:
        matrix = weights["layers.0.weight"] / (cube.side / 2)
        bias = weights["layers.0.bias"] - cube.middle * matrix.sum(axis=1)
        return {**weights, "layers.0.weight": matrix, "layers.0.bias": bias}

    def count(self, budget: Budget, weights: Arrays) -> int:
        return sum(array.size for name, array in weights.items() if not name.endswith(".indices"))

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        hidden = sizes(weights)[:-1]
        return {axis: used for axis, used in (("width", max(hidden)), ("depth", len(hidden))) if axis in self.axes}


@dataclass(frozen=True)
class ReluNetwork(Network):
    """A function of a vector: `depth` hidden layers of `width` units max(0, w.x + b)."""

    activation: ClassVar[Activation] = "relu"

    def max_pieces(self, budget: Budget) -> int:
        return (budget["width"] + 1) ** budget["depth"]

    def pieces(self, weights: Arrays, interval: Cube) -> Pieces | None:
        return relu_pieces(unpack(weights, 1), interval.low, interval.high)


@dataclass(frozen=True)
class ThresholdNetwork(Network):
    """A function of a vector: `depth` hidden layers of `width` units 1{w.x + b >= 0}."""

    activation: ClassVar[Activation] = "threshold"

    def max_pieces(self, budget: Budget) -> int:
        return budget["width"] + 1

    def pieces(self, weights: Arrays, interval: Cube) -> Pieces | None:
        return threshold_pieces(unpack(weights, 1), interval.low, interval.high)


@dataclass(frozen=True)
class CosineNetwork(Network):
    """A function of a vector: one hidden layer of `width` units cos(w.x + b)."""

    axes: ClassVar[Mapping[str, Axis]] = {"width": WIDTH}
    activation: ClassVar[Activation] = "cosine"

    def modulus(self, weights: Arrays, left: Array, right: Array, height: Array) -> Array:
        hidden, output = unpack(weights, 1)
        return abs(output.matrix).sum() * np.cosh(abs(hidden.matrix).max() * height) + np.abs(output.bias)
