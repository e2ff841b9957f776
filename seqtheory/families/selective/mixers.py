"""The recurrent layers, from (inputs, time, batch) to (outputs, time, batch). docs/selective.md has their equations.

`readin` names the tensors that multiply a layer's input.
"""

import math

import torch
from torch import Tensor, nn

from seqtheory.families.selective.operations import (
    Carry,
    gated,
    mamba_scan,
    matrix_scan,
    min_gru_scan,
    normalised,
    softplus,
)
from seqtheory.families.selective.parts import RMS_FLOOR, Convolution, Linear, RMSNorm
from seqtheory.families.selective.sizes import Layer, MambaLayer, MatrixLayer, MinGRULayer

KEY_FLOOR = 1e-6  # Added to a key's squared length, as in the published layers. A key of zero stays zero.
STEPS = 0.1, 1.0  # The range of the initial step sizes.
SLOW_RATE = 1 / 16  # GLA's. A stack starts with rates down to this, and so with memories of up to 160 steps.
LEAST_GATE = 1 / 32  # minGRU's longest initial memory is one over this, as a GRU's.
WIDTH_PER_STEP_RANK = 16  # Mamba's step sizes pass through one channel for so many of the width.


class MatrixMixer(nn.Module):
    """A matrix state for each head. In a stack, its output is normalised and gated."""

    def __init__(self, layer: MatrixLayer) -> None:
        super().__init__()
        self.layer = layer
        inputs, heads, writes = layer.inputs, layer.heads, layer.writes
        rows = {"q": heads * layer.keys, "k": writes * heads * layer.keys, "v": writes * heads * layer.values}
        self.q, self.k = (_projection(layer, rows[name]) for name in "qk")
        self.v = Linear(rows["v"], inputs, 0.0 if layer.bare else None)
        self.filters = nn.ModuleDict({name: Convolution(rows[name], layer.taps) for name in rows if layer.taps > 1})
        if layer.delta_rule:
            self.beta = Linear(writes * heads, inputs, 0.0)
        elif not layer.bare:
            _start_alike(self.k, self.q)
        if layer.decay:
            decays = heads * (layer.keys if layer.decay == "key" else 1)
            self.step = Linear(decays, inputs, _step_biases(decays), scale=0.5)
            self.log_rate = _log_rates(layer, torch.ones(decays))
        if not layer.bare:
            # The published scale 1 / sqrt(keys) of the queries shows only against the floor.
            self.norm = RMSNorm(layer.values, RMS_FLOOR * (1 if layer.mamba2 else layer.keys))
            if layer.decay:
                self.gate = Linear(layer.outputs, inputs)
            if layer.mamba2:
                self.skip = nn.Parameter(torch.ones(heads, dtype=torch.float64))
        self.readin = [f"{name}.weight" for name, part in self.named_children() if isinstance(part, Linear)]

    def forward(self, x: Tensor, carry: Carry | None) -> Tensor:
        layer = self.layer
        q = self._features("q", x, carry).unflatten(0, (layer.heads, -1))
        k, v = (self._features(name, x, carry).unflatten(0, (layer.writes, layer.heads, -1)) for name in "kv")
        decay = beta = None
        if layer.delta_rule:
            ones = k.new_ones(layer.keys)
            k = normalised(k, ones, KEY_FLOOR)
            q = q if layer.bare else normalised(q, ones, KEY_FLOOR)
            beta = (1 + layer.negative) * self.beta(x).sigmoid().unflatten(0, (layer.writes, layer.heads, 1))
        if layer.decay:
            step = softplus(self.step(x))
            decay = torch.exp(step * -self.log_rate.exp()[:, None, None]).unflatten(0, (layer.heads, -1))
            if layer.negative and not layer.delta_rule:
                decay = 2 * decay - 1
            if layer.mamba2:
                k = k * step[:, None]
        o = matrix_scan(q, k, v, decay, beta, carry)
        if layer.bare:
            return o.flatten(0, 1)
        if not layer.decay:
            return self.norm(o).flatten(0, 1)
        gate = self.gate(x).view(o.shape)
        if layer.mamba2:
            return self.norm(gated(gate, o, v.squeeze(0), self.skip)).flatten(0, 1)
        return gated(gate, self.norm(o)).flatten(0, 1)

    def _features(self, name: str, x: Tensor, carry: Carry | None) -> Tensor:
        projected = getattr(self, name)(x)
        return self.filters[name](projected, carry) if self.filters else projected


class MambaMixer(nn.Module):
    """Mamba's block (Gu and Dao 2023), up to its last linear map."""

    def __init__(self, layer: MambaLayer) -> None:
        super().__init__()
        self.layer = layer
        inputs, channels, states = layer.inputs, layer.channels, layer.state_size
        rank = channels if layer.bare else math.ceil(inputs / WIDTH_PER_STEP_RANK)
        bias = 1.0 if layer.bare else None  # With these, a bare layer starts near a time-invariant one.
        self.u, self.gate = Linear(channels, inputs, bias), Linear(channels, inputs, bias)
        self.filter = Convolution(channels, layer.taps)
        self.B, self.C = Linear(states, channels, bias), Linear(states, channels, bias)
        _start_alike(self.B, self.C)
        self.narrow = nn.Identity() if layer.bare else Linear(rank, channels)
        self.step = Linear(channels, rank, _step_biases(channels))
        self.log_rate = _log_rates(layer, torch.arange(1, states + 1).repeat(channels, 1))
        self.skip = nn.Parameter(torch.ones(channels, dtype=torch.float64))
        self.readin = ["u.weight", "gate.weight"]

    def forward(self, x: Tensor, carry: Carry | None) -> Tensor:
        u = self.filter(self.u(x), carry)
        step = softplus(self.step(self.narrow(u)))
        y = mamba_scan(u, step, self.log_rate.exp(), self.B(u), self.C(u), self.layer.negative, carry)
        return gated(self.gate(x), y, u, self.skip)


class MinGRUMixer(nn.Module):
    """minGRU (Feng et al. 2024): a GRU whose gate and candidate read only the input."""

    def __init__(self, layer: MinGRULayer) -> None:
        super().__init__()
        self.layer = layer
        self.filter = Convolution(layer.inputs, layer.taps, silu=False) if layer.taps > 1 else None
        self.gate = Linear(layer.channels, layer.inputs, _spread(LEAST_GATE, 1, layer.channels).log())
        self.candidate = Linear(layer.channels, layer.inputs, 0.0)
        self.readin = ["filter.taps"] if self.filter else ["gate.weight", "candidate.weight"]

    def forward(self, x: Tensor, carry: Carry | None) -> Tensor:
        x = self.filter(x, carry) if self.filter else x
        return min_gru_scan(self.gate(x).sigmoid(), self.candidate(x), self.layer.negative, carry)


def mixer(layer: Layer) -> MatrixMixer | MambaMixer | MinGRUMixer:
    """The module of a layer."""
    return {MatrixLayer: MatrixMixer, MambaLayer: MambaMixer, MinGRULayer: MinGRUMixer}[type(layer)](layer)


def _projection(layer: MatrixLayer, rows: int) -> Linear:
    """Queries or keys. A bare layer's have about unit length, and a constant part, without which o is cubic in x."""
    if not layer.bare:
        return Linear(rows, layer.inputs)
    size = 1 / math.sqrt(layer.keys)
    return Linear(rows, layer.inputs, size * torch.randn(rows, dtype=torch.float64), scale=size / 2)


def _spread(least: float, most: float, count: int) -> Tensor:
    """The middles of `count` intervals of equal ratio."""
    return torch.logspace(math.log10(least), math.log10(most), 2 * count + 1, dtype=torch.float64)[1::2]


def _step_biases(count: int) -> Tensor:
    """Biases whose softplus is spread over the initial step sizes."""
    return _spread(*STEPS, count).expm1().log()


def _log_rates(layer: Layer, rates: Tensor) -> nn.Parameter:
    """Slow rates would waste a bare layer's few states, and keep a factor from reaching -1."""
    return nn.Parameter((rates.double() * (1 if layer.bare or layer.negative else SLOW_RATE)).log())


def _start_alike(keys: Linear, queries: Linear) -> None:
    """Keys that start as the queries find recall far sooner. Under the delta rule they find it later."""
    keys.weight.data.copy_(queries.weight.data)
