"""The diagonal state-space model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from seqtheory.core.architecture import Axis, Budget
from seqtheory.core.target import Signature
from seqtheory.families.linear_rnn.architectures.dense import LinearStateSpace
from seqtheory.families.linear_rnn.numerics.pole_maps import POLE_MAPS
from seqtheory.numerics.arrays import Array, Arrays

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class SSM(LinearStateSpace):
    """A linear diagonal state-space model with `width` real states, whose poles are a function of its weights w.

    The continuous-time poles are w (`direct`), -exp(w), -softplus(w) or -1/(w^2 + 0.1) (`best`), and a step lasts one
    unit of time. With `modes=complex`, the states form pairs that also turn, and an odd width leaves one real mode.
    """

    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((1, 2, 4, 8, 16), 1024)}
    recurrent: ClassVar[tuple[str, ...]] = ("w",)

    parameterisation: Literal["direct", "exp", "softplus", "best"] = "exp"
    modes: Literal["real", "complex"] = "real"

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.linear_rnn.modules import SSMModule

        pairs = budget["width"] // 2 if self.modes == "complex" else 0
        return SSMModule(budget["width"], pairs, signature.inputs, signature.outputs, self.parameterisation)

    def poles(self, budget: Budget, weights: Arrays) -> Array:
        real, omega = POLE_MAPS[self.parameterisation].pole(np, weights["w"]), weights.get("omega", np.empty(0))
        paired = real[: len(omega)] + 1j * omega
        return np.exp(np.concatenate([paired, paired.conj(), real[len(omega) :]]))

    def destabilised(self, budget: Budget, weights: Arrays, beta: float) -> Arrays:
        return weights | {"w": weights["w"] + beta * POLE_MAPS[self.parameterisation].uphill(weights["w"])}

    def state_space(self, budget: Budget, weights: Arrays) -> tuple[Array, Array, Array]:
        poles, pairs = self.poles(budget, weights), len(weights.get("omega", ()))
        W, first = np.diag(poles.real), np.arange(pairs)
        W[first + pairs, first], W[first, first + pairs] = poles.imag[:pairs], -poles.imag[:pairs]
        return W, weights["U"], weights["C"]
