"""The echo state network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from seqtheory.core.component import Fraction, NonNegative, Positive
from seqtheory.families.reservoirs.architectures.reservoir import (
    InputScale,
    Reservoir,
    Setting,
    Settings,
    standardising,
)
from seqtheory.families.reservoirs.numerics.dynamics import Dynamics, Leaky
from seqtheory.numerics.arrays import Arrays
from seqtheory.numerics.random_matrices import sparse_gaussian, sparse_orthogonal

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class ESN(Reservoir):
    """Echo state network: h(t) = (1 - leak) h(t-1) + leak tanh(W h(t-1) + U x(t) + b), with W, U and b random.

    W has spectral radius `radius`, and each row fills a share `connectivity` of its places (at least four). An
    `orthogonal` W has that norm too, so V3 applies below 1; a `gaussian` one has about twice the norm.
    For standardised inputs, U is uniform on +-input_scale; b is uniform on +-bias.
    """

    searched: ClassVar[Mapping[str, Setting]] = {
        "input_scale": Setting(0.3, (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)),
        "radius": Setting(0.8, (0.2, 0.4, 0.6, 0.8, 0.95, 1.1, 1.3)),
        "leak": Setting(1.0, (0.03, 0.1, 0.2, 0.4, 0.7, 1.0)),
        "bias": Setting(0.5, (0.05, 0.2, 0.5, 1.0)),
    }

    structure: Literal["orthogonal", "gaussian"] = "orthogonal"
    connectivity: Fraction = 0.1
    radius: NonNegative | None = None
    input_scale: Positive | None = None
    leak: Fraction | None = None
    bias: NonNegative | None = None

    @property
    def has_random_neurons(self) -> bool:
        return self.readout != "polynomial"

    def draw(self, width: int, inputs: int, rng: np.random.Generator) -> Arrays:
        W = (sparse_orthogonal if self.structure == "orthogonal" else sparse_gaussian)(width, self.connectivity, rng)
        return {"W": W, "U": rng.uniform(-1, 1, (width, inputs)), "b": rng.uniform(-1, 1, width)}

    def tune(self, drawn: Arrays, settings: Settings, scale: InputScale) -> Arrays:
        drive = standardising(settings["input_scale"] * drawn["U"], settings["bias"] * drawn["b"], scale)
        return {"W": settings["radius"] * drawn["W"], **drive, "leak": np.array([settings["leak"]])}

    def dynamics(self, weights: Arrays) -> Dynamics:

        return Leaky(weights["W"], weights["U"], weights["b"], weights["leak"].item())

    def module(self, weights: Arrays) -> "torch.nn.Module":
        from seqtheory.families.reservoirs.modules import EchoStateModule

        return EchoStateModule(weights, self.readout_degree)
