"""Linear reservoirs, whose readout holds all the nonlinearity."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from seqtheory.core.architecture import Axis, Budget
from seqtheory.core.component import Positive
from seqtheory.core.errors import InputError
from seqtheory.families.reservoirs.architectures.reservoir import (
    MAX_WIDTH,
    Contraction,
    InputScale,
    Readout,
    Reservoir,
    Setting,
    Settings,
    standardising,
)
from seqtheory.families.reservoirs.numerics.dynamics import Dynamics, Leaky
from seqtheory.numerics.arrays import Arrays
from seqtheory.numerics.random_matrices import orthogonal

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class LinearReservoir(Reservoir):
    """Linear reservoir h(t) = W h(t-1) + U x(t) + b, with a polynomial or a neural readout.

    W is `radius` times a random orthogonal matrix (`random`), has random real poles within +-radius (`diagonal`), or
    is a shift register (`nilpotent`). On white input the states have mean 0 and deviation about `input_scale`.
    """

    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((2, 4, 8, 16, 32), MAX_WIDTH)}
    affine_dynamics: ClassVar[bool] = True
    searched: ClassVar[Mapping[str, Setting]] = {
        "radius": Setting(0.8, (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)),
        "input_scale": Setting(0.3, (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)),
    }

    readout: Readout = "polynomial"
    structure: Literal["random", "diagonal", "nilpotent"] = "random"
    radius: Contraction | None = None
    input_scale: Positive | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.structure == "nilpotent" and self.radius is not None:
            raise InputError("architecture linear_reservoir: a shift register has no radius. Leave it out.")

    def settings(self) -> dict[str, Setting]:
        """A shift register has no radius, and only a neural readout's span depends on the states' size."""
        settings = super().settings()
        if self.structure == "nilpotent":
            del settings["radius"]
        if self.readout != "neural" and self.input_scale is None:
            settings["input_scale"] = Setting(1.0, (1.0,))
        return settings

    @property
    def has_random_neurons(self) -> bool:
        return self.readout == "neural"

    def window(self, budget: Budget) -> int | None:
        return budget["width"] if self.structure == "nilpotent" else None

    def volterra_degree(self) -> int | None:
        """If the models are the polynomials in the last `width` inputs, their degree."""
        return self.readout_degree if self.structure == "nilpotent" and self.readout != "neural" else None

    def shift_register(self, width: int, inputs: int) -> Arrays:
        """The dynamics whose state is x(t), x(t-1), ..., cut to `width` entries."""
        zeros = np.zeros(width)
        return {"W": np.eye(width, k=-inputs), "U": np.eye(width, inputs), "b": zeros, "rest": zeros.copy()}

    def draw(self, width: int, inputs: int, rng: np.random.Generator) -> Arrays:
        if self.structure == "nilpotent":
            return self.shift_register(width, inputs)
        W = orthogonal(width, rng) if self.structure == "random" else np.diag(rng.uniform(-1, 1, width))
        return {"W": W, "U": rng.standard_normal((width, inputs)) / inputs**0.5, "b": np.zeros(width)}

    def tune(self, drawn: Arrays, settings: Settings, scale: InputScale) -> Arrays:
        W, U = settings.get("radius", 1.0) * drawn["W"], settings["input_scale"] * drawn["U"]
        if self.structure != "nilpotent":
            U *= np.sqrt(1 - np.sum(W**2, axis=1, keepdims=True))
        return {"W": W, **standardising(U, drawn["b"], scale)}

    def dynamics(self, weights: Arrays) -> Dynamics:

        return Leaky(weights["W"], weights["U"], weights["b"], saturate=False)

    def module(self, weights: Arrays) -> "torch.nn.Module":
        from seqtheory.families.reservoirs.modules import LinearReservoirModule

        return LinearReservoirModule(weights, self.readout_degree)
