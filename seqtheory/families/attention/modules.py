"""The transformer of the approximation theory: residual attention and a pointwise network, with no normalisation.

The initial scales are rules of thumb: below 1, each block starts near the identity, and the output near zero.
"""

import math

import torch
from torch import Tensor, nn

from seqtheory.families.attention import compiled
from seqtheory.training.compiled import differentiable, is_compilable
from seqtheory.training.tensors import normal, zeros

LOWEST_FREQUENCY = 1 / 1024  # Radians a step: about one over the longest default training sequence.
QUERIES_AT_ONCE = 1024  # Fewer calls, against the memory of a mask of that many rows.


def attend(q: Tensor, k: Tensor, v: Tensor, behind: int, ahead: int) -> Tensor:
    """sum_s softmax_s(q(t).k(s)) v(s) over s = t - behind .. t + ahead, for tensors (heads, time, channels)."""
    if not is_compilable(q, v):
        return attend_portably(q, k, v, behind, ahead)
    return differentiable(
        lambda q, k, v: compiled.in_threads(compiled.forward, q, k, v, behind, ahead),
        lambda q, k, v, *trace: compiled.in_threads(compiled.backward, q, k, v, behind, ahead, *trace),
        q,
        k,
        v,
    )


def attend_portably(q: Tensor, k: Tensor, v: Tensor, behind: int, ahead: int) -> Tensor:
    """`attend` in torch's own operations, on any device."""
    times, parts = torch.arange(q.shape[1], device=q.device), []
    for start in range(0, len(times), QUERIES_AT_ONCE):
        own = slice(start, start + QUERIES_AT_ONCE)
        seen = slice(max(0, start - behind), own.stop + ahead)
        lags = times[own, None] - times[seen]
        band = (lags <= behind) & (lags >= -ahead)
        inputs = q[:, None, own], k[:, None, seen], v[:, None, seen]
        parts.append(nn.functional.scaled_dot_product_attention(*inputs, band, scale=1.0)[:, 0])
    return torch.cat(parts, 1)


def phases(z: Tensor) -> Tensor:
    """exp(i t f_j), (time, ceil(width / 2)), for z (..., time, width) and frequencies f_j that fall from 1."""
    time, pairs = z.shape[-2], -(-z.shape[-1] // 2)
    frequencies = LOWEST_FREQUENCY ** (torch.arange(pairs, dtype=torch.float64, device=z.device) / pairs)
    angles = torch.arange(time, device=z.device)[:, None] * frequencies
    return torch.complex(angles.cos().to(z.dtype), angles.sin().to(z.dtype))


def rotated(z: Tensor, phase: Tensor) -> Tensor:
    """Each pair of channels turned by its phase, so that dot products depend on the lag alone. Pads an odd width."""
    pairs = (nn.functional.pad(z, (0, 1)) if z.shape[-1] % 2 else z).unflatten(-1, (-1, 2))
    return torch.view_as_real(torch.view_as_complex(pairs) * phase).flatten(-2)


class Block(nn.Module):
    """u = z + sum_h W_O[h] attend(W_Q[h] z / sqrt(width), W_K[h] z, W_V[h] z), then u + W_2 act(W_1 u + b_1) + b_2."""

    def __init__(self, width: int, feedforward: int, heads: int, activation: str) -> None:
        super().__init__()
        self.activation = activation
        self.W_Q, self.W_K, self.W_V = (normal(heads, width, width) for _ in range(3))
        self.W_O = normal(heads, width, width, scale=0.5 / math.sqrt(heads))
        self.W_1, self.b_1 = normal(feedforward, width), zeros(feedforward)
        self.W_2, self.b_2 = normal(width, feedforward, scale=0.5), zeros(width)

    def forward(self, z: Tensor, band: tuple[int, int], phase: Tensor | None) -> Tensor:
        batch, time, width = z.shape
        rows = z.reshape(-1, width)
        for W_Q, W_K, W_V, W_O in zip(self.W_Q / math.sqrt(width), self.W_K, self.W_V, self.W_O, strict=True):
            q, k, v = z @ W_Q.T, z @ W_K.T, z @ (W_O @ W_V).T
            if phase is not None:
                q, k = rotated(q, phase), rotated(k, phase)
            rows = rows + attend(q, k, v, *band).reshape(-1, width)
        hidden = getattr(nn.functional, self.activation)(torch.addmm(self.b_1, rows, self.W_1.T))
        return (rows + torch.addmm(self.b_2, hidden, self.W_2.T)).reshape(batch, time, width)


class TransformerModule(nn.Module):
    """z = U x + b, then the blocks, then y = C z + c. Attention reaches `span` - 1 positions back, or all."""

    readin, readout = ("U",), ("C", "c")
    single_precision = True

    def __init__(
        self, blocks: list[Block], inputs: int, outputs: int, position: str, causal: bool, span: int | None
    ) -> None:
        super().__init__()
        self.position, self.causal, self.span = position, causal, span
        width = len(blocks[0].b_2)
        self.U, self.b = normal(width, inputs, scale=0.5), nn.Parameter(torch.randn(width, dtype=torch.float64))
        self.blocks = nn.ModuleList(blocks)
        self.C, self.c = normal(outputs, width, scale=0.1), zeros(outputs)

    def forward(self, x: Tensor) -> Tensor:
        z = nn.functional.linear(x, self.U, self.b)
        if self.position == "sinusoidal":
            z = z + torch.view_as_real(phases(z)).flatten(1)[:, : z.shape[2]]
        phase = phases(z) if self.position == "rotary" else None
        reach = min(self.span or x.shape[1], x.shape[1]) - 1
        for block in self.blocks:
            z = block(z, (reach, 0 if self.causal else reach), phase)
        return nn.functional.linear(z, self.C, self.c)
