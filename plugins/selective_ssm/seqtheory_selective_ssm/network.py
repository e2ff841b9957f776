"""The forward pass. It is imported only when a model is built, so listing the plugin never loads torch."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

import seqtheory as st

FLOAT = torch.float64


class Layer(nn.Module):
    """h(t) = exp(-step(t) rate) h(t-1) + step(t) B(t) u(t), then C(t) h(t) + skip u(t), gated and added to x."""

    def __init__(self, width: int, state: int, taps: int) -> None:
        super().__init__()
        self.expand = nn.Linear(width, 2 * width, dtype=FLOAT)
        self.filter = nn.Parameter(torch.randn(width, taps, dtype=FLOAT) / math.sqrt(taps))
        self.step = nn.Linear(width, width, dtype=FLOAT)
        self.select = nn.Linear(width, 2 * state, dtype=FLOAT)
        self.log_rate = nn.Parameter(torch.arange(1, state + 1, dtype=FLOAT).log().repeat(width, 1))
        self.skip = nn.Parameter(torch.ones(width, dtype=FLOAT))
        self.mix = nn.Linear(width, width, dtype=FLOAT)
        with torch.no_grad():
            self.step.bias.copy_(torch.logspace(-2, -0.5, width, dtype=FLOAT).expm1().log())
            self.select.bias.fill_(1.0)

    def forward(self, x: Tensor) -> Tensor:
        u, gate = self.expand(x).chunk(2, dim=-1)
        padded, time = functional.pad(u, (0, 0, self.filter.shape[1] - 1, 0)), x.shape[1]
        u = functional.silu(torch.stack([padded[:, k : k + time] * tap for k, tap in enumerate(self.filter.T)]).sum(0))
        b, c = self.select(u).chunk(2, dim=-1)
        y = st.selective_scan(u, functional.softplus(self.step(u)), self.log_rate.exp(), b, c)
        return x + self.mix((y + self.skip * u) * functional.silu(gate))


class Network(nn.Sequential):
    """(batch, time, inputs) to (batch, time, outputs), from rest."""

    def __init__(self, inputs: int, outputs: int, width: int, depth: int, state: int, taps: int) -> None:
        layers = [Layer(width, state, taps) for _ in range(depth)]
        super().__init__(nn.Linear(inputs, width, dtype=FLOAT), *layers, nn.Linear(width, outputs, dtype=FLOAT))
