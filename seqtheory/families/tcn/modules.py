"""The temporal convolutional network."""

import torch
from torch import Tensor, nn

from seqtheory.families.tcn import compiled
from seqtheory.numerics.activations import ACTIVATIONS
from seqtheory.training.compiled import differentiable, is_compilable
from seqtheory.training.tensors import delayed, normal, zeros


class TCNModule(nn.Module):
    """z_0 = U x, z_{k+1}(t) = z_k(t) + act(A[k] [z_k(t); z_k(t - 2^k)] + b[k]), y = C z_K + c."""

    readin, readout = ("U",), ("C", "c")
    single_precision = True

    def __init__(self, width: int, depth: int, inputs: int, outputs: int, activation: str) -> None:
        super().__init__()
        self.activation = activation
        self.U = normal(width, inputs, scale=0.5)
        self.A = normal(depth, width, 2 * width, scale=depth**-0.5)  # So all layers together add about as much as z_0.
        self.b = zeros(depth, width)
        self.C = normal(outputs, width, scale=0.5)
        self.c = zeros(outputs)

    def forward(self, x: Tensor) -> Tensor:
        if not is_compilable(x, self.A):
            return self.portable(x)
        kind, keep = ACTIVATIONS[self.activation], torch.is_grad_enabled()
        z = differentiable(
            lambda A, z: compiled.forward(kind, A, z, keep),
            lambda A, z, out, *trace: compiled.backward(kind, A, z, *trace),
            torch.cat([self.A, self.b[..., None]], 2),
            torch.bmm(self.U.expand(len(x), -1, -1), x.mT),
        )
        return torch.bmm(self.C.expand(len(x), -1, -1), z).mT + self.c

    def step(self, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the new state, which holds each layer's last 2^k inputs, oldest first."""
        z, act, width = x @ self.U.T, getattr(nn.functional, self.activation), len(self.U)
        sizes = [2**k * width for k in range(len(self.A))]
        lines = (x.new_zeros(x.shape[0], sum(sizes)) if state is None else state).split(sizes, 1)
        kept = []
        for A, b, line in zip(self.A, self.b, lines, strict=True):
            kept += [line[:, width:], z]
            z = z + act(nn.functional.linear(torch.cat([z, line[:, :width]], 1), A, b))
        return z @ self.C.T + self.c, torch.cat(kept, 1)

    def portable(self, x: Tensor) -> Tensor:
        """The same map in torch's own operations, on any device."""
        z, act = x @ self.U.T, getattr(nn.functional, self.activation)
        for k, (A, b) in enumerate(zip(self.A, self.b, strict=True)):
            z = z + act(nn.functional.linear(torch.cat([z, delayed(z, 2**k)], 2), A, b))
        return z @ self.C.T + self.c
