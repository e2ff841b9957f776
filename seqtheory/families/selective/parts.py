"""Modules without a recurrence, on sequences (channels, time, batch)."""

import math

import torch
from torch import Tensor, nn

from seqtheory.families.selective.operations import Carry, gated, normalised, short_convolution
from seqtheory.training.tensors import normal, zeros

RMS_FLOOR = 1e-5  # Added to the mean square, as in the published layers.


class Linear(nn.Module):
    """weight x + bias. `bias` is its initial value, or None for a map without one."""

    def __init__(self, outputs: int, inputs: int, bias: Tensor | float | None = None, scale: float = 1.0) -> None:
        super().__init__()
        self.weight = normal(outputs, inputs, scale=scale)
        self.bias = None if bias is None else nn.Parameter(torch.zeros(outputs, dtype=torch.float64) + bias)

    def forward(self, x: Tensor) -> Tensor:
        columns = x.flatten(1)
        y = self.weight @ columns if self.bias is None else torch.addmm(self.bias[:, None], self.weight, columns)
        return y.unflatten(1, x.shape[1:])


class Convolution(nn.Module):
    """A causal filter for each channel, lag 0 first, and then SiLU if `silu`."""

    def __init__(self, channels: int, taps: int, silu: bool = True) -> None:
        super().__init__()
        self.taps, self.bias, self.silu = normal(channels, taps), zeros(channels), silu

    def forward(self, x: Tensor, carry: Carry | None) -> Tensor:
        return short_convolution(x, self.taps, self.bias, self.silu, carry)


class RMSNorm(nn.Module):
    """gain x / sqrt(floor + the mean square of x over its channels)."""

    def __init__(self, channels: int, floor: float = RMS_FLOOR) -> None:
        super().__init__()
        self.gain, self.floor = nn.Parameter(torch.ones(channels, dtype=torch.float64)), floor

    def forward(self, x: Tensor) -> Tensor:
        channels = len(self.gain)
        return normalised(x, math.sqrt(channels) * self.gain, channels * self.floor)


class FeedForward(nn.Module):
    """SwiGLU of the normalised input: down(silu(gate z) up z)."""

    def __init__(self, width: int, units: int, scale: float) -> None:
        super().__init__()
        self.norm = RMSNorm(width)
        self.gate, self.up, self.down = Linear(units, width), Linear(units, width), Linear(width, units, scale=scale)

    def forward(self, x: Tensor) -> Tensor:
        z = self.norm(x)
        return self.down(gated(self.gate(z), self.up(z)))
