"""The linear RNN."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqtheory.core.architecture import Architecture, Axis, Budget, HasStateSpace
from seqtheory.core.target import Signature
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.convolution import convolve
from seqtheory.numerics.systems.state_space import System, impulse_response

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class LinearStateSpace(Architecture, HasStateSpace):
    """A model with the kernel C W^s U and `width` real states, however its weights give W."""

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        return {"width": len(weights["U"])}

    def states(self, budget: Budget) -> int:
        return budget["width"]

    def kernel(self, budget: Budget, weights: Arrays, lags: int) -> Array:
        return impulse_response(*System(*self.state_space(budget, weights)).trimmed(), lags)

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        return convolve(self.kernel(budget, weights, x.shape[1]), x)


@dataclass(frozen=True)
class LinearRNN(LinearStateSpace):
    """h(t) = W h(t-1) + U x(t), y(t) = C h(t), with `width` real states."""

    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((1, 2, 3, 4, 6, 8, 12, 16), 1024)}  # A kernel costs width^3.
    recurrent: ClassVar[tuple[str, ...]] = ("W",)

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.linear_rnn.modules import LinearRNNModule

        return LinearRNNModule(budget["width"], signature.inputs, signature.outputs)

    def parameter_count(self, budget: Budget, signature: Signature) -> int:
        return budget["width"] * (budget["width"] + signature.inputs + signature.outputs)

    def state_space(self, budget: Budget, weights: Arrays) -> tuple[Array, Array, Array]:
        return weights["W"], weights["U"], weights["C"]

    def poles(self, budget: Budget, weights: Arrays) -> Array:
        return np.linalg.eigvals(weights["W"]).astype(complex)

    def destabilised(self, budget: Budget, weights: Arrays, beta: float) -> Arrays:
        return weights | {"W": weights["W"] + beta * np.eye(len(weights["W"]))}
