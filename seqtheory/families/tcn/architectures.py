"""The temporal convolutional network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from seqtheory.core.architecture import Architecture, Axis, Budget, State
from seqtheory.core.target import Signature
from seqtheory.numerics.arrays import Arrays

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class TCN(Architecture):
    """`depth` residual layers of `width` channels; layer k is a nonlinear convolution of the lags 0 and 2^k."""

    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((2, 4, 8, 16), 1024), "depth": Axis((8,), 22)}

    activation: Literal["tanh", "relu"] = "tanh"

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.tcn.modules import TCNModule

        return TCNModule(budget["width"], budget["depth"], signature.inputs, signature.outputs, self.activation)

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        depth, width, _ = weights["A"].shape
        return {"width": width, "depth": depth}

    def carried_state(self, budget: Budget, signature: Signature) -> State:
        """Layer k keeps its last 2^k inputs."""
        width = budget["width"]
        return State(size=width * (self.window(budget) - 1), continuous=True, readout=width)

    def window(self, budget: Budget) -> int:
        return 2 ** budget["depth"]
