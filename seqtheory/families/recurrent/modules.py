"""Nonlinear recurrent networks: a compiled scan on the CPU, torch's own operations on other devices.

Each has a state matrix W, an input matrix U and a bias b, with the gates stacked in torch's order, and the output
y(t) = C h(t) + c. They start at half the scale that keeps a signal's size, where tanh is still nearly linear.
"""

import math

import torch
from torch import Tensor, nn

from seqtheory.families.recurrent import compiled
from seqtheory.numerics.activations import ACTIVATIONS
from seqtheory.training.compiled import differentiable, is_compilable
from seqtheory.training.tensors import normal, orthogonal, zeros

LONGEST_INITIAL_MEMORY = 32  # Steps. A longer start saturates the gates, which then learn slowly.
FUSED = {"tanh": torch.rnn_tanh, "relu": torch.rnn_relu}
ONE_LAYER = (True, 1, 0.0, True, False, True)
"""For torch's fused recurrences: with biases, one layer, no dropout, differentiable, one direction, batch first."""


class RecurrentModule(nn.Module):
    """What the cells share. A subclass gives `states`, and names its compiled `cell`."""

    readin, readout = ("U",), ("C", "c")
    single_precision = True
    cell: int
    dt = 0.0

    def __init__(self, gates: int, width: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.W = normal(gates * width, width, scale=0.5)
        self.U = normal(gates * width, inputs, scale=0.5)
        self.b = zeros(gates * width)
        self.C = normal(outputs, width, scale=0.5)
        self.c = zeros(outputs)

    def forward(self, x: Tensor) -> Tensor:
        if not is_compilable(x, self.W) or x.shape[2:] != self.U.shape[1:]:
            return self.portable(x)
        outputs = torch.column_stack([self.C, x.new_zeros(len(self.C), self.U.shape[1]), self.c])
        cell, keep = (self.cell, self.dt, self.W.shape[1]), torch.is_grad_enabled()
        return differentiable(
            lambda A, x: compiled.forward(*cell, A, x, keep),
            lambda A, x, y, *trace: compiled.backward(*cell, A, *trace),
            torch.cat([self.gate_rows(), outputs]),
            x,
        )

    def portable(self, x: Tensor) -> Tensor:
        """The same map in torch's own operations, on any device."""
        return self.states(x) @ self.C.T + self.c

    def states(self, x: Tensor) -> Tensor:
        """h (batch, time, width), from rest."""
        raise NotImplementedError

    def gate_rows(self) -> Tensor:
        """The matrix from [h; x; 1] to the gates."""
        return torch.column_stack([self.W, self.U, self.b])


class RNNModule(RecurrentModule):
    """h(t) = act(W h(t-1) + U x(t) + b); with `dt`, the Euler step h(t) = h(t-1) + dt act(W h(t-1) + U x(t) + b)."""

    def __init__(self, width: int, inputs: int, outputs: int, activation: str, dt: float | None) -> None:
        super().__init__(1, width, inputs, outputs)
        self.activation, self.cell, self.dt = activation, ACTIVATIONS[activation], dt or 0.0
        identity = torch.eye(width, dtype=torch.float64)
        step = 0.2 * identity + 0.65 * orthogonal(
            width, width
        )  # Poles within 0.85: stable, and slowest at low frequency.
        self.W = nn.Parameter((step - identity) / dt if dt else step)
        self.b = nn.Parameter(0.1 * torch.rand(width, dtype=torch.float64))  # Positive, so that every ReLU starts on.
        if dt:  # h / dt takes unit steps under the matrices dt W and dt C, so every dt can train alike.
            self.C.data /= dt
            self.strides = {"W": 1 / dt, "C": 1 / dt}

    def states(self, x: Tensor) -> Tensor:
        if not self.dt and self.activation in FUSED:
            weights = [self.U, self.W, self.b, torch.zeros_like(self.b)]
            return FUSED[self.activation](x, x.new_zeros(1, len(x), len(self.W)), weights, *ONE_LAYER)[0]
        states = [x.new_zeros(len(x), len(self.W))]
        for drive in (x @ self.U.T + self.b).unbind(1):
            value = getattr(nn.functional, self.activation)(torch.addmm(drive, states[-1], self.W.T))
            states.append(states[-1] + self.dt * value if self.dt else value)
        return torch.stack(states[1:], 1)


class GRUModule(RecurrentModule):
    """torch's GRU, without its redundant biases: `b_n` is the one inside the reset gate's product."""

    cell = compiled.GRU

    def __init__(self, width: int, inputs: int, outputs: int) -> None:
        super().__init__(3, width, inputs, outputs)
        self.b_n = zeros(width)
        self.b.data[width : 2 * width] = _memories(width)

    def gate_rows(self) -> Tensor:
        width, (_, inputs) = len(self.b_n), self.U.shape
        rows = super().gate_rows()
        from_state = torch.column_stack([self.W[2 * width :], rows.new_zeros(width, inputs), self.b_n])
        return torch.cat([rows[: 2 * width], from_state, nn.functional.pad(rows[2 * width :, width:], (width, 0))])

    def states(self, x: Tensor) -> Tensor:
        width = len(self.b_n)
        weights = [self.U, self.W, self.b, nn.functional.pad(self.b_n, (2 * width, 0))]
        return torch.gru(x, x.new_zeros(1, len(x), width), weights, *ONE_LAYER)[0]


class LSTMModule(RecurrentModule):
    """torch's LSTM, with one bias for each gate."""

    cell = compiled.LSTM

    def __init__(self, width: int, inputs: int, outputs: int) -> None:
        super().__init__(4, width, inputs, outputs)
        memories = _memories(width)
        self.b.data[: 2 * width] = torch.cat([-memories, memories])

    def states(self, x: Tensor) -> Tensor:
        rest = [x.new_zeros(1, len(x), self.W.shape[1])] * 2
        weights = [self.U, self.W, self.b, torch.zeros_like(self.b)]
        return torch.lstm(x, rest, weights, *ONE_LAYER)[0]


def _memories(width: int) -> Tensor:
    """Biases b of a gate that keeps the state for about exp(b) steps, spread over scales (chrono initialisation)."""
    return torch.linspace(-1, math.log(LONGEST_INITIAL_MEMORY), 2 * width + 1, dtype=torch.float64)[1::2]
