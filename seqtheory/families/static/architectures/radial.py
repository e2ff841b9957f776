"""Networks of radial bumps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqtheory.core.architecture import Axis, Budget
from seqtheory.core.target import Signature
from seqtheory.families.static.approximant import Movable
from seqtheory.families.static.architectures.networks import WIDTH
from seqtheory.families.static.numerics.layers import in_blocks
from seqtheory.families.static.regions import Cube
from seqtheory.numerics.arrays import Array, Arrays

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class RadialNetwork(Movable):
    """A function of a vector: a constant plus `width` Gaussian bumps exp(-s^2 |x - c|^2)."""

    domains: ClassVar[tuple[str, ...]] = ("static",)
    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis(WIDTH.ladder, 2**17)}  # each point meets every bump

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.static.modules import RadialModule

        return RadialModule(budget["width"], signature.inputs, signature.outputs)

    def restore(self, budget: Budget, signature: Signature, weights: Arrays) -> "torch.nn.Module":
        return super().restore(self.declared(budget, weights), signature, weights)

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        return {"width": len(weights["centres"])}

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        """Lengths are taken from one of the centres: far from the origin, their squares would cancel."""
        x, centres = x - weights["centres"][0], weights["centres"] - weights["centres"][0]
        lengths, rates = np.square(centres).sum(1), -np.square(weights["sharpness"])

        def apply(rows: Array) -> Array:
            distances = np.square(rows).sum(1, keepdims=True) - 2 * rows @ centres.T + lengths
            return np.exp(rates * distances) @ weights["output.weight"].T + weights["output.bias"]

        return in_blocks(apply, x, len(centres))

    def moved(self, weights: Arrays, cube: Cube) -> Arrays:
        half = cube.side / 2
        return {**weights, "centres": cube.middle + half * weights["centres"], "sharpness": weights["sharpness"] / half}

    def modulus(self, weights: Arrays, left: Array, right: Array, height: Array) -> Array:
        growth = np.exp(np.square(np.abs(weights["sharpness"]).max() * height))
        return np.abs(weights["output.weight"]).sum() * growth + np.abs(weights["output.bias"])

    def from_bumps(self, centres: Array, sharpness: float, heights: Array, offset: float) -> Arrays:
        """The weights of offset + sum_j heights_j exp(-sharpness^2 |x - centres_j|^2)."""
        return {
            "centres": centres,
            "sharpness": np.full(len(centres), sharpness),
            "output.weight": heights[None],
            "output.bias": np.array([offset]),
        }
