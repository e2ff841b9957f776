"""Whole models: a bare layer with a linear readout, and the residual stack."""

import math

import torch
from torch import Tensor, nn

from seqtheory.core.tracing import is_open, scanned
from seqtheory.families.selective.mixers import mixer
from seqtheory.families.selective.operations import Carry
from seqtheory.families.selective.parts import FeedForward, Linear, RMSNorm
from seqtheory.families.selective.sizes import Layer
from seqtheory.training.tensors import normal, zeros

READOUT_SCALE = 0.1  # The output starts near zero.


class Network(nn.Module):
    """y = C features(x) + c, from (batch, time, inputs) to (batch, time, outputs)."""

    readout = ("C", "c")
    single_precision = True

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__()
        self.C, self.c = normal(outputs, features, scale=READOUT_SCALE), zeros(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return scanned(self, x) if is_open(x.shape[1]) else self._run(x, None)

    def step(self, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output for one input (batch, inputs), and the next state (batch, numbers). The state is None at rest."""
        carry = Carry(state)
        return self._run(x[:, None], carry)[:, 0], carry.state()

    def features(self, x: Tensor, carry: Carry | None) -> Tensor:
        """What the readout reads: (channels, time, batch)."""
        raise NotImplementedError

    def _run(self, x: Tensor, carry: Carry | None) -> Tensor:
        return nn.functional.linear(_flipped(self.features(x, carry)), self.C, self.c)


class Bare(Network):
    """One layer, which reads the input itself."""

    def __init__(self, layer: Layer, outputs: int) -> None:
        super().__init__(layer.outputs, outputs)
        self.mixer = mixer(layer)
        self.readin = tuple(f"mixer.{name}" for name in self.mixer.readin)

    def features(self, x: Tensor, carry: Carry | None) -> Tensor:
        return self.mixer(_flipped(x), carry)


class Block(nn.Module):
    """z + out(mixer(norm(z))), and then the same with a feed-forward network of `units`, if there are any."""

    def __init__(self, layer: Layer, units: int, scale: float) -> None:
        super().__init__()
        width = layer.inputs
        self.norm, self.mixer, self.out = RMSNorm(width), mixer(layer), Linear(width, layer.outputs, scale=scale)
        self.feedforward = FeedForward(width, units, scale) if units else None

    def forward(self, z: Tensor, carry: Carry | None) -> Tensor:
        z = z + self.out(self.mixer(self.norm(z), carry))
        return z + self.feedforward(z) if self.feedforward else z


class Stack(Network):
    """z = U x + b, then `depth` blocks and a last normalisation."""

    readin = ("U",)

    def __init__(self, layer: Layer, depth: int, units: int, inputs: int, outputs: int) -> None:
        width = layer.inputs
        super().__init__(width, outputs)
        self.U = normal(width, inputs)
        # Normalised without a bias, one real input would keep only its sign. Many inputs need less of it.
        self.b = nn.Parameter(2 / math.sqrt(inputs) * torch.randn(width, dtype=torch.float64))
        self.blocks = nn.ModuleList(Block(layer, units, 0.5 / math.sqrt(depth)) for _ in range(depth))
        self.norm = RMSNorm(width)

    def features(self, x: Tensor, carry: Carry | None) -> Tensor:
        z = _flipped(nn.functional.linear(x, self.U, self.b))
        for block in self.blocks:
            z = block(z, carry)
        return self.norm(z)


def _flipped(x: Tensor) -> Tensor:
    """Between (batch, time, channels) and (channels, time, batch)."""
    return x.permute(2, 1, 0).contiguous()
