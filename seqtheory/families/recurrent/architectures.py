"""Nonlinear recurrent networks of `depth` layers of `width` units, with the output y(t) = C h(t) + c of the last."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from seqtheory.core.architecture import Architecture, Axis, Budget, State, builds_own_module
from seqtheory.core.component import Positive
from seqtheory.core.errors import InputError
from seqtheory.core.linearisation import Linearisation
from seqtheory.core.target import Signature
from seqtheory.families.recurrent import linearised
from seqtheory.families.recurrent.layers import depth_of, layers_of
from seqtheory.numerics.arrays import Array, Arrays

if TYPE_CHECKING:
    import torch

MOST_UNITS = 4096  # In all layers: the widest LSTM then has 3e7 parameters, and a dense Jacobian still fits in memory.


@dataclass(frozen=True)
class Recurrent(Architecture, ABC):
    """A network whose state is acted on by W, in which the square blocks of the gates and layers are stacked."""

    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((2, 4, 8, 16, 32), 1024), "depth": Axis((1,), 64)}
    recurrent: ClassVar[tuple[str, ...]] = ("W",)
    states_per_unit: ClassVar[int] = 1
    candidate: ClassVar[int]
    """The block of a layer's W that proposes the next state."""

    def check(self, budget: Budget, signature: Signature) -> None:
        width, depth = shape(budget)
        if width * depth > MOST_UNITS:
            raise InputError(f"{self.name} has {depth} layers of {width:,} units; the limit is {MOST_UNITS:,} in all.")

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        used = {"width": weights["W"].shape[1], "depth": depth_of(weights)}
        return used if "depth" in budget or used["depth"] > 1 else {"width": used["width"]}

    def carried_state(self, budget: Budget, signature: Signature) -> State:
        width, depth = shape(budget)
        return State(size=self.states_per_unit * width * depth, continuous=True, readout=width, feedthrough=False)

    def poles(self, budget: Budget, weights: Arrays) -> Array:
        """A stack's Jacobian is block triangular. Each block is taken at the input that the layer below gives."""
        poles, x = [], np.zeros(weights["U"].shape[1])
        for layer in layers_of(weights):
            driven = layer | {"b": layer["b"] + layer["U"] @ x}
            poles.append(np.linalg.eigvals(self.jacobian(driven)))
            x = self.first_output(driven)
        return np.concatenate(poles).astype(complex)

    def destabilised(self, budget: Budget, weights: Arrays, beta: float) -> Arrays:
        width, depth = shape(budget)
        diagonal = np.eye(len(weights["U"]), width, -self.candidate * width)
        return weights | {"W": weights["W"] + beta * np.tile(diagonal, (depth, 1))}

    def linearisation(self, budget: Budget, weights: Arrays) -> Linearisation | None:
        """The network about its rest. A subclass that builds another module has none."""
        if not builds_own_module(self):
            return None
        layers = layers_of(weights)
        if not (linear := self.linear_layers(layers)):
            return None
        return linearised.stack(linear, weights["C"], weights["c"], partial(self.log_size, layers))

    def log_size(self, layers: Sequence[Arrays], steps: float) -> float:
        """L with |h(t)| <= exp(L) (1 + max |x|) in the last layer, for t < steps and any input."""
        return math.log(layers[-1]["W"].shape[1]) / 2

    @abstractmethod
    def linear_layers(self, layers: Sequence[Arrays]) -> list[linearised.LinearLayer]:
        """Each layer as a linear system and a remainder. Empty if the cell has no such form."""

    @abstractmethod
    def jacobian(self, weights: Arrays) -> Array:
        """The derivative of one layer's step with respect to its state, at the zero state and input."""

    @abstractmethod
    def first_output(self, weights: Arrays) -> Array:
        """One layer's h after a step from the zero state and input."""


@dataclass(frozen=True)
class RNN(Recurrent):
    """h(t) = act(W h(t-1) + U x(t) + b); with `dt`, Euler steps of dh/dt = act(W h + U x + b)."""

    candidate: ClassVar[int] = 0

    activation: Literal["tanh", "relu", "hardtanh"] = "tanh"
    dt: Positive | None = None

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.recurrent.modules import RNNModule

        return RNNModule(*shape(budget), signature.inputs, signature.outputs, self.activation, self.dt)

    def linear_layers(self, layers: Sequence[Arrays]) -> list[linearised.LinearLayer]:
        if self.activation == "relu":
            return [] if self.dt else linearised.rectified(layers)
        return [linearised.squashing(layer, self.activation, self.dt) for layer in layers]

    def log_size(self, layers: Sequence[Arrays], steps: float) -> float:
        if self.activation == "relu":
            return linearised.rectified_log_size(layers, steps)
        return super().log_size(layers, steps) + (math.log(self.dt * steps) if self.dt else 0)

    def jacobian(self, weights: Arrays) -> Array:
        b = weights["b"][:, None]
        slopes = {"tanh": 1 - np.tanh(b) ** 2, "relu": b > 0, "hardtanh": np.abs(b) < 1}
        step = slopes[self.activation] * weights["W"]
        return np.eye(len(step)) + self.dt * step if self.dt else step

    def first_output(self, weights: Arrays) -> Array:
        b = weights["b"]
        values = {"tanh": np.tanh(b), "relu": np.maximum(b, 0), "hardtanh": np.clip(b, -1, 1)}
        return (self.dt or 1) * values[self.activation]


@dataclass(frozen=True)
class GRU(Recurrent):
    """The gated recurrent unit, with `width` states in a layer."""

    candidate: ClassVar[int] = 2

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.recurrent.modules import GRUModule

        return GRUModule(*shape(budget), signature.inputs, signature.outputs)

    def linear_layers(self, layers: Sequence[Arrays]) -> list[linearised.LinearLayer]:
        return [linearised.gru(layer) for layer in layers]

    def jacobian(self, weights: Arrays) -> Array:
        (W_r, W_u, W_n), (b_r, b_u, b_x) = np.split(weights["W"], 3), np.split(weights["b"][:, None], 3)
        r, u, b_n = _sigmoid(b_r), _sigmoid(b_u), weights["b_n"][:, None]
        n = np.tanh(b_x + r * b_n)
        dn = (1 - n**2) * r * (W_n + b_n * (1 - r) * W_r)
        return np.diagflat(u) + (1 - u) * (dn - n * u * W_u)

    def first_output(self, weights: Arrays) -> Array:
        b_r, b_u, b_x = np.split(weights["b"], 3)
        return _sigmoid(-b_u) * np.tanh(b_x + _sigmoid(b_r) * weights["b_n"])


@dataclass(frozen=True)
class LSTM(Recurrent):
    """Long short-term memory, with `width` cells in a layer and so twice as many real states."""

    states_per_unit: ClassVar[int] = 2
    candidate: ClassVar[int] = 2

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.recurrent.modules import LSTMModule

        return LSTMModule(*shape(budget), signature.inputs, signature.outputs)

    def linear_layers(self, layers: Sequence[Arrays]) -> list[linearised.LinearLayer]:
        return [linearised.lstm(layer) for layer in layers]

    def jacobian(self, weights: Arrays) -> Array:
        (W_i, _, W_g, W_o), (b_i, b_f, b_g, b_o) = np.split(weights["W"], 4), np.split(weights["b"][:, None], 4)
        i, f, g, o = _sigmoid(b_i), _sigmoid(b_f), np.tanh(b_g), _sigmoid(b_o)
        squashed = np.tanh(i * g)
        dc = np.hstack([i * ((1 - i) * g * W_i + (1 - g**2) * W_g), np.diagflat(f)])
        dh = o * ((1 - squashed**2) * dc + np.hstack([(1 - o) * squashed * W_o, np.zeros_like(W_o)]))
        return np.vstack([dh, dc])

    def first_output(self, weights: Arrays) -> Array:
        b_i, _, b_g, b_o = np.split(weights["b"], 4)
        return _sigmoid(b_o) * np.tanh(_sigmoid(b_i) * np.tanh(b_g))


def shape(budget: Budget) -> tuple[int, int]:
    """The width and the depth. A budget that names no depth has one layer."""
    return budget["width"], budget.get("depth", 1)


def _sigmoid(x: Array) -> Array:
    return (1 + np.tanh(x / 2)) / 2
