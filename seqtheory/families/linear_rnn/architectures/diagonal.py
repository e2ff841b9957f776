"""The diagonal state-space model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from seqtheory.core.architecture import Axis, Budget
from seqtheory.core.target import Signature
from seqtheory.families.linear_rnn.architectures.dense import LinearStateSpace
from seqtheory.families.linear_rnn.numerics.diagonal_forms import blocks
from seqtheory.families.linear_rnn.numerics.pole_maps import POLE_MAPS
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.systems.modes import rates_of
from seqtheory.numerics.systems.realisation import modal
from seqtheory.numerics.systems.state_space import System

if TYPE_CHECKING:
    import torch

ZERO_POLE = 1e-12  # A pole this near 0 may be 0 but for rounding, so its sign does not count.
IDLE_RATE = 1.0  # Of a mode that nothing drives or reads. Every parameterisation reaches it.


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

        width = budget["width"]
        return SSMModule(width, self.pairs(width), signature.inputs, signature.outputs, self.parameterisation)

    def pairs(self, width: int) -> int:
        """The number of modes that turn. Each takes two states."""
        return width // 2 if self.modes == "complex" else 0

    def poles(self, budget: Budget, weights: Arrays) -> Array:
        real, omega = POLE_MAPS[self.parameterisation].pole(np, weights["w"]), weights.get("omega", np.empty(0))
        paired = real[: len(omega)] + 1j * omega
        return np.exp(np.concatenate([paired, paired.conj(), real[len(omega) :]]))

    def parameter_count(self, budget: Budget, signature: Signature) -> int:
        """A pair of states shares one w and has one omega."""
        return budget["width"] * (1 + signature.inputs + signature.outputs)

    def destabilised(self, budget: Budget, weights: Arrays, beta: float) -> Arrays:
        return weights | {"w": weights["w"] + beta * POLE_MAPS[self.parameterisation].uphill(weights["w"])}

    def state_space(self, budget: Budget, weights: Arrays) -> tuple[Array, Array, Array]:
        poles, pairs = self.poles(budget, weights), len(weights.get("omega", ()))
        W, first = np.diag(poles.real), np.arange(pairs)
        W[first + pairs, first], W[first, first + pairs] = poles.imag[:pairs], -poles.imag[:pairs]
        return W, weights["U"], weights["C"]

    def weights_of(self, system: System, width: int) -> Arrays | None:
        """The tensors of the system's modal form; None if it is unstable, or this width has no place for some pole.

        A real pole may take a pair, with omega = 0 or pi. One that decays too fast for the parameterisation is slowed,
        and a defective W has no modal form, so the kernel may differ: measure it.
        """
        (W, U, C), pairs, pole_map = modal(system), self.pairs(width), POLE_MAPS[self.parameterisation]
        free_pairs, free_singles = list(range(pairs)), list(range(pairs, width - pairs))
        rates, omega = np.full(width - pairs, IDLE_RATE), np.zeros(pairs)
        drive, readout = np.zeros((width, U.shape[1])), np.zeros((len(C), width))
        for first, pole in zip(*blocks(W), strict=True):
            if free_singles and not pole.imag and pole.real > -ZERO_POLE:
                mode = free_singles.pop(0)
                states = [mode + pairs]
            elif free_pairs:
                mode = free_pairs.pop(0)
                states = [mode, mode + pairs] if pole.imag else [mode]
                omega[mode] = np.angle(pole)
            else:
                return None
            rates[mode] = min(rates_of(pole).real, pole_map.fastest)
            own = slice(first, first + len(states))
            drive[states], readout[:, states] = U[own], C[:, own]
        if not rates.min() > 0:
            return None
        return {"w": pole_map.weight(-rates), "U": drive, "C": readout} | ({"omega": omega} if pairs else {})
