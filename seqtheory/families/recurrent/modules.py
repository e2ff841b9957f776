"""Nonlinear recurrent networks: a compiled scan on the CPU, torch's own operations on other devices.

Each has a state matrix W, an input matrix U and a bias b, with the gates stacked in torch's order, and the output
y(t) = C h(t) + c. In a stack, W and b hold the layers one below the other, and each layer after the first reads the
new h of the one before through its rows of V. They start at half the scale that keeps a signal's size, where tanh is
still nearly linear.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqtheory.core.tracing import is_open, scanned
from seqtheory.families.recurrent import compiled
from seqtheory.numerics.activations import ACTIVATIONS
from seqtheory.training.compiled import differentiable, is_compilable
from seqtheory.training.tensors import normal, orthogonal, zeros

LONGEST_INITIAL_MEMORY = 32  # Steps. A longer start saturates the gates, which then learn slowly.
FUSED = {"tanh": torch.rnn_tanh, "relu": torch.rnn_relu}
ONE_LAYER = (True, 1, 0.0, True, False, True)
"""For torch's fused recurrences: with biases, one layer, no dropout, differentiable, one direction, batch first."""


class Layer(NamedTuple):
    """One layer's tensors. `b_state` is torch's second bias, which is added to W h."""

    U: Tensor
    W: Tensor
    b: Tensor
    b_state: Tensor


class RecurrentModule(nn.Module):
    """What the cells share. A subclass gives `states` and `advance`, and names its compiled `cell`."""

    readin, readout = ("U",), ("C", "c")
    single_precision = True
    cell: int
    dt = 0.0
    states_per_unit = 1

    def __init__(self, gates: int, width: int, depth: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.width, self.depth = width, depth
        self.W = normal(depth * gates * width, width, scale=0.5)
        self.U = normal(gates * width, inputs, scale=0.5)
        self.b = zeros(depth * gates * width)
        self.C = normal(outputs, width, scale=0.5)
        self.c = zeros(outputs)
        if depth > 1:  # At full scale: halving at every layer would leave a deep stack no signal.
            self.V = normal((depth - 1) * gates * width, width)

    def forward(self, x: Tensor) -> Tensor:
        if is_open(x.shape[1]):
            return scanned(self, x)
        if not is_compilable(x, self.W) or x.shape[2:] != self.U.shape[1:]:
            return self.portable(x)
        *lower, top = self.layers()
        for layer in lower:
            x = self._scan(layer, x, torch.eye(self.width, dtype=x.dtype), x.new_zeros(self.width))
        return self._scan(top, x, self.C, self.c)

    def portable(self, x: Tensor) -> Tensor:
        """The same map in torch's own operations, on any device."""
        for layer in self.layers():
            x = self.states(layer, x)
        return x @ self.C.T + self.c

    def step(self, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """One step. The state holds the layers in order: each one's h and then, in an LSTM, its cells."""
        if state is None:
            state = x.new_zeros(x.shape[0], self.depth * self.states_per_unit * self.width)
        advanced = []
        for layer, own in zip(self.layers(), state.chunk(self.depth, 1), strict=True):
            advanced.append(self.advance(layer, own, x))
            x = advanced[-1][:, : self.width]
        return x @ self.C.T + self.c, torch.cat(advanced, 1)

    def layers(self) -> list[Layer]:
        """The tensors of each layer, from the input up."""
        if self.depth == 1:  # Splitting would add to the backward pass.
            return [Layer(self.U, self.W, self.b, self.state_bias())]
        stacked = [tensor.chunk(self.depth) for tensor in (self.W, self.b, self.state_bias())]
        return [Layer(*tensors) for tensors in zip((self.U, *self.V.chunk(self.depth - 1)), *stacked, strict=True)]

    def state_bias(self) -> Tensor:
        """Every layer's `b_state`."""
        return torch.zeros_like(self.b)

    def states(self, layer: Layer, x: Tensor) -> Tensor:
        """The layer's h (batch, time, width), from rest."""
        raise NotImplementedError

    def advance(self, layer: Layer, state: Tensor, x: Tensor) -> Tensor:
        """The layer's next state, which begins with h."""
        raise NotImplementedError

    def gate_rows(self, layer: Layer) -> Tensor:
        """The matrix from [h; x; 1] to the gates."""
        return torch.column_stack([layer.W, layer.U, layer.b])

    def _scan(self, layer: Layer, x: Tensor, C: Tensor, c: Tensor) -> Tensor:
        """C h + c for one layer, by the compiled passes."""
        outputs = torch.column_stack([C, x.new_zeros(len(C), x.shape[2]), c])
        cell, keep = (self.cell, self.dt, self.width), torch.is_grad_enabled()
        return differentiable(
            lambda A, x: compiled.forward(*cell, A, x, keep),
            lambda A, x, y, *trace: compiled.backward(*cell, A, *trace),
            torch.cat([self.gate_rows(layer), outputs]),
            x,
        )


class RNNModule(RecurrentModule):
    """h(t) = act(W h(t-1) + U x(t) + b); with `dt`, the Euler step h(t) = h(t-1) + dt act(W h(t-1) + U x(t) + b)."""

    def __init__(self, width: int, depth: int, inputs: int, outputs: int, activation: str, dt: float | None) -> None:
        super().__init__(1, width, depth, inputs, outputs)
        self.activation, self.cell, self.dt = activation, ACTIVATIONS[activation], dt or 0.0
        identity = torch.eye(width, dtype=torch.float64)
        # Poles within 0.85: stable, and slowest at low frequency.
        steps = [0.2 * identity + 0.65 * orthogonal(width, width) for _ in range(depth)]
        self.W = nn.Parameter(torch.cat([(step - identity) / dt if dt else step for step in steps]))
        # Positive, so that every ReLU starts on.
        self.b = nn.Parameter(0.1 * torch.rand(depth * width, dtype=torch.float64))
        if dt:  # h / dt takes unit steps if dt multiplies the matrices that read h, so every dt can train alike.
            self.C.data /= dt
            if depth > 1:
                self.V.data /= dt
            self.strides = dict.fromkeys(("W", "V", "C"), 1 / dt)

    def states(self, layer: Layer, x: Tensor) -> Tensor:
        if not self.dt and self.activation in FUSED:
            return FUSED[self.activation](x, x.new_zeros(1, x.shape[0], self.width), list(layer), *ONE_LAYER)[0]
        states = [x.new_zeros(x.shape[0], self.width)]
        for current in x.unbind(1):
            states.append(self.advance(layer, states[-1], current))
        return torch.stack(states[1:], 1)

    def advance(self, layer: Layer, state: Tensor, x: Tensor) -> Tensor:
        drive = torch.addmm(layer.b, x, layer.U.T)
        value = getattr(nn.functional, self.activation)(torch.addmm(drive, state, layer.W.T))
        return state + self.dt * value if self.dt else value


class GRUModule(RecurrentModule):
    """torch's GRU, without its redundant biases: `b_n` is the one inside the reset gate's product."""

    cell = compiled.GRU

    def __init__(self, width: int, depth: int, inputs: int, outputs: int) -> None:
        super().__init__(3, width, depth, inputs, outputs)
        self.b_n = zeros(depth * width)
        self.b.data.view(depth, 3, width)[:, 1] = _memories(width)

    def state_bias(self) -> Tensor:
        return nn.functional.pad(self.b_n.view(self.depth, self.width), (2 * self.width, 0)).flatten()

    def gate_rows(self, layer: Layer) -> Tensor:
        width, (_, inputs) = self.width, layer.U.shape
        rows, candidate = super().gate_rows(layer), slice(2 * width, None)
        from_state = torch.column_stack([layer.W[candidate], rows.new_zeros(width, inputs), layer.b_state[candidate]])
        return torch.cat([rows[: 2 * width], from_state, nn.functional.pad(rows[candidate, width:], (width, 0))])

    def states(self, layer: Layer, x: Tensor) -> Tensor:
        return torch.gru(x, x.new_zeros(1, x.shape[0], self.width), list(layer), *ONE_LAYER)[0]

    def advance(self, layer: Layer, state: Tensor, x: Tensor) -> Tensor:
        return torch.gru_cell(x, state, *layer)


class LSTMModule(RecurrentModule):
    """torch's LSTM, with one bias for each gate."""

    cell = compiled.LSTM
    states_per_unit = 2

    def __init__(self, width: int, depth: int, inputs: int, outputs: int) -> None:
        super().__init__(4, width, depth, inputs, outputs)
        memories = _memories(width)
        self.b.data.view(depth, 4, width)[:, :2] = torch.stack([-memories, memories])

    def states(self, layer: Layer, x: Tensor) -> Tensor:
        rest = [x.new_zeros(1, x.shape[0], self.width)] * 2
        if torch.is_autocast_enabled("cpu"):  # oneDNN's LSTM fails in bfloat16 on a processor without AVX-512.
            with torch.autocast("cpu", enabled=False):
                return self.states(layer, x)
        return torch.lstm(x, rest, list(layer), *ONE_LAYER)[0]

    def advance(self, layer: Layer, state: Tensor, x: Tensor) -> Tensor:
        return torch.cat(torch.lstm_cell(x, state.chunk(2, 1), *layer), 1)


def _memories(width: int) -> Tensor:
    """Biases b of a gate that keeps the state for about exp(b) steps, spread over scales (chrono initialisation)."""
    return torch.linspace(-1, math.log(LONGEST_INITIAL_MEMORY), 2 * width + 1, dtype=torch.float64)[1::2]
