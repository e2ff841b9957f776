"""The dilated linear CNN."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqtheory.core.architecture import Architecture, Axis, Budget, State
from seqtheory.core.errors import InputError
from seqtheory.core.target import MAX_LAGS, Horizon, KernelTarget, Signature, Target
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.convolution import convolve
from seqtheory.numerics.tensor_train import Train, contract, depth_for

if TYPE_CHECKING:
    import torch

NEGLIGIBLE_TAIL = 1e-9  # the floor of the kernel norms
DEPTH_FOR_HEAVY_TAILS = 16  # no depth would do; this one is still fitted in seconds
MAX_WINDOW_ENTRIES = 2**26  # window x outputs x inputs: twice the largest table, as a window is a power of two


@dataclass(frozen=True)
class LinearCNN(Architecture):
    """`depth` layers z(t) <- A_k[0] z(t) + A_k[1] z(t - 2^k) of `width` channels; it sees 2^depth lags.

    The weight `layers.k` is A_k, of shape (2, out, in). There are no biases or skip connections.
    """

    axes: ClassVar[Mapping[str, Axis]] = {
        "width": Axis((1, 2, 3, 4, 6, 8), 512),
        "depth": Axis((8,), depth_for(MAX_LAGS)),
    }

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.linear_cnn.modules import LinearCNNModule  # imports torch

        return LinearCNNModule(budget["width"], budget["depth"], signature.inputs, signature.outputs)

    def ladder(self, axis: str, target: Target, horizon: Horizon) -> tuple[int, ...]:
        """The default depth covers the horizon; over all lags, it leaves a negligible tail, or else is 16."""
        if axis == "depth" and isinstance(horizon, int):
            return (depth_for(horizon),)
        if axis == "depth" and isinstance(target, KernelTarget):
            allowed = NEGLIGIBLE_TAIL * target.tail(0, 2)[0]
            depths = range(1, self.axes["depth"].limit + 1)
            depth = next((k for k in depths if target.tail(2**k, 2)[1] <= allowed), DEPTH_FOR_HEAVY_TAILS)
            return (min(depth, _deepest(target.signature)),)
        return super().ladder(axis, target, horizon)

    def check(self, budget: Budget, signature: Signature) -> None:
        if budget["depth"] > _deepest(signature):
            raise InputError(
                f"budget.depth={budget['depth']}: 2^depth x outputs x inputs is past the limit of "
                f"{MAX_WINDOW_ENTRIES:,}. Give a depth of at most {_deepest(signature)}."
            )

    def parameter_count(self, budget: Budget, signature: Signature) -> int:
        channels = [signature.inputs, *[budget["width"]] * (budget["depth"] - 1), signature.outputs]
        return sum(2 * before * after for before, after in itertools.pairwise(channels))

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        hidden = [weights[f"layers.{k}"].shape[2] for k in range(1, len(weights))]
        return {"depth": len(weights)} | ({"width": max(hidden)} if hidden else {})

    def carried_state(self, budget: Budget, signature: Signature) -> State:
        """Layer k keeps its last 2^k inputs, which for layer 0 are the model's own."""
        size = signature.inputs + budget["width"] * (self.window(budget) - 2)
        return State(size=size, continuous=True, affine=True)

    def window(self, budget: Budget) -> int:
        return 2 ** budget["depth"]

    def kernel(self, budget: Budget, weights: Arrays, lags: int) -> Array:
        return contract([weights[f"layers.{k}"].transpose(1, 0, 2) for k in range(budget["depth"])], lags)

    def from_train(self, budget: Budget, train: Train) -> Arrays:
        """The weights of the model whose kernel is `train`."""
        sizes = [train[0].shape[2], *[budget["width"]] * (len(train) - 1), train[-1].shape[0]]
        weights = {f"layers.{k}": np.zeros((2, sizes[k + 1], sizes[k])) for k in range(len(train))}
        for layer, core in zip(weights.values(), train, strict=True):
            layer[:, : core.shape[0], : core.shape[2]] = core.transpose(1, 0, 2)
        return weights

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        return convolve(self.kernel(budget, weights, min(x.shape[1], self.window(budget))), x)


def _deepest(signature: Signature) -> int:
    return int(math.log2(MAX_WINDOW_ENTRIES / math.prod(signature.channels)))
