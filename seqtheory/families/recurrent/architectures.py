"""Nonlinear recurrent networks with `width` units and the output y(t) = C h(t) + c."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from seqtheory.core.architecture import Architecture, Axis, Budget, State
from seqtheory.core.component import Positive
from seqtheory.core.target import Signature
from seqtheory.numerics.arrays import Array, Arrays

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Recurrent(Architecture, ABC):
    """A network whose state is acted on by W, in which the gates' square blocks are stacked."""

    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((2, 4, 8, 16, 32), 1024)}
    recurrent: ClassVar[tuple[str, ...]] = ("W",)
    states_per_unit: ClassVar[int] = 1
    candidate: ClassVar[int]
    """The block of W that proposes the next state."""

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        return {"width": weights["W"].shape[1]}

    def carried_state(self, budget: Budget, signature: Signature) -> State:
        width = budget["width"]
        return State(size=self.states_per_unit * width, continuous=True, readout=width, feedthrough=False)

    def poles(self, budget: Budget, weights: Arrays) -> Array:
        return np.linalg.eigvals(self.jacobian(weights)).astype(complex)

    def destabilised(self, budget: Budget, weights: Arrays, beta: float) -> Arrays:
        W, width = weights["W"], budget["width"]
        return weights | {"W": W + beta * np.eye(len(W), width, -self.candidate * width)}

    @abstractmethod
    def jacobian(self, weights: Arrays) -> Array:
        """The derivative of one step with respect to the state, at the zero state and input."""


@dataclass(frozen=True)
class RNN(Recurrent):
    """h(t) = act(W h(t-1) + U x(t) + b); with `dt`, Euler steps of dh/dt = act(W h + U x + b)."""

    candidate: ClassVar[int] = 0

    activation: Literal["tanh", "relu", "hardtanh"] = "tanh"
    dt: Positive | None = None

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.recurrent.modules import RNNModule

        return RNNModule(budget["width"], signature.inputs, signature.outputs, self.activation, self.dt)

    def jacobian(self, weights: Arrays) -> Array:
        b = weights["b"][:, None]
        slopes = {"tanh": 1 - np.tanh(b) ** 2, "relu": b > 0, "hardtanh": np.abs(b) < 1}
        step = slopes[self.activation] * weights["W"]
        return np.eye(len(step)) + self.dt * step if self.dt else step


@dataclass(frozen=True)
class GRU(Recurrent):
    """The gated recurrent unit, with `width` states."""

    candidate: ClassVar[int] = 2

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.recurrent.modules import GRUModule

        return GRUModule(budget["width"], signature.inputs, signature.outputs)

    def jacobian(self, weights: Arrays) -> Array:
        (W_r, W_u, W_n), (b_r, b_u, b_x) = np.split(weights["W"], 3), np.split(weights["b"][:, None], 3)
        r, u, b_n = _sigmoid(b_r), _sigmoid(b_u), weights["b_n"][:, None]
        n = np.tanh(b_x + r * b_n)
        dn = (1 - n**2) * r * (W_n + b_n * (1 - r) * W_r)
        return np.diagflat(u) + (1 - u) * (dn - n * u * W_u)


@dataclass(frozen=True)
class LSTM(Recurrent):
    """Long short-term memory, with `width` cells and so twice as many real states."""

    states_per_unit: ClassVar[int] = 2
    candidate: ClassVar[int] = 2

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.recurrent.modules import LSTMModule

        return LSTMModule(budget["width"], signature.inputs, signature.outputs)

    def jacobian(self, weights: Arrays) -> Array:
        (W_i, _, W_g, W_o), (b_i, b_f, b_g, b_o) = np.split(weights["W"], 4), np.split(weights["b"][:, None], 4)
        i, f, g, o = _sigmoid(b_i), _sigmoid(b_f), np.tanh(b_g), _sigmoid(b_o)
        squashed = np.tanh(i * g)
        dc = np.hstack([i * ((1 - i) * g * W_i + (1 - g**2) * W_g), np.diagflat(f)])
        dh = o * ((1 - squashed**2) * dc + np.hstack([(1 - o) * squashed * W_o, np.zeros_like(W_o)]))
        return np.vstack([dh, dc])


def _sigmoid(x: Array) -> Array:
    return (1 + np.tanh(x / 2)) / 2
