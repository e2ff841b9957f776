"""Recurrent encoder-decoders: (batch, input steps, inputs) to (batch, output steps, outputs)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from seqtheory.core.target import Signature
from seqtheory.core.tracing import is_open, scan
from seqtheory.training.tensors import normal, orthogonal

INITIAL_RADIUS = 0.98  # stable, and yet half of a signal survives the default 32 steps


class LinearEncoderDecoderModule(nn.Module):
    """h <- W h + U x over the inputs, from 0; then g = P Q h, and y = C g, g <- V g for each output step.

    W and V start near rotations, so that every step reaches the context from the first update on. The other
    scales are rules of thumb that start the output small.
    """

    readout: tuple[str, ...] = ("C",)
    vectorises = True

    def __init__(self, width: int, context: int, signature: Signature) -> None:
        super().__init__()
        assert signature.output_steps
        self.output_steps = signature.output_steps
        self.W = nn.Parameter(INITIAL_RADIUS * orthogonal(width, width))
        self.U = normal(width, signature.inputs, scale=0.25 * width**-0.5)
        self.Q = normal(context, width, scale=2.0)
        self.P = normal(width, context, scale=0.3)
        self.V = nn.Parameter(INITIAL_RADIUS * orthogonal(width, width))
        self.C = normal(signature.outputs, width, scale=0.3)

    def forward(self, x: Tensor) -> Tensor:
        if is_open(x.shape[1]):
            state = _scanned_encoder(x @ self.U.T, self.W, lambda h: h)
        else:
            state = x.flip(1).flatten(1) @ _orbit(self.U.T, self.W.T, x.shape[1])
        y = state @ self.Q.T @ (_orbit(self.C, self.V, self.output_steps) @ self.P).T
        return y.unflatten(1, (self.output_steps, -1))


class EncoderDecoderModule(LinearEncoderDecoderModule):
    """h <- tanh(W h + U x + a) over the inputs; then g = P Q h, and y = C g + c, g <- tanh(V g + b) for each output."""

    readout = ("C", "c")
    single_precision = True

    def __init__(self, width: int, context: int, signature: Signature) -> None:
        super().__init__(width, context, signature)
        self.a = normal(width, scale=0.0)
        self.b = normal(width, scale=0.0)
        self.c = normal(signature.outputs, scale=0.0)

    def forward(self, x: Tensor) -> Tensor:
        state, drives = x.new_zeros(x.shape[0], len(self.W)), x @ self.U.T + self.a
        if is_open(x.shape[1]):
            state = _scanned_encoder(drives, self.W, torch.tanh)
        else:
            for drive in drives.unbind(1):
                state = torch.tanh(drive + state @ self.W.T)
        states = [state @ self.Q.T @ self.P.T]
        for _ in range(self.output_steps - 1):
            states.append(torch.tanh(states[-1] @ self.V.T + self.b))
        return torch.stack(states, 1) @ self.C.T + self.c


def _scanned_encoder(drives: Tensor, W: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
    """The last h of h <- activation(W h + drive), for an export that takes any number of inputs."""

    def step(h: Tensor, drive: Tensor, W: Tensor) -> tuple[Tensor, Tensor]:
        h = activation(drive + h @ W.T)
        return h, h

    return scan(step, drives.new_zeros(drives.shape[0], len(W)), [drives.transpose(0, 1)], [W])[-1]


def _orbit(rows: Tensor, matrix: Tensor, steps: int) -> Tensor:
    """rows @ matrix^s for s < steps, stacked, by repeated squaring."""
    wanted = steps * len(rows)
    while len(rows) < wanted:
        rows, matrix = torch.cat([rows, rows @ matrix]), matrix @ matrix
    return rows[:wanted]
