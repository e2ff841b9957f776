"""The transformer: residual attention and a pointwise network, by default without normalisation, as in the theory.

The initial scales are rules of thumb: below 1, each block starts near the identity, and the output near zero.
"""

import math
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError
from seqtheory.core.target import Signature
from seqtheory.families.attention import compiled
from seqtheory.training.compiled import differentiable, is_compilable
from seqtheory.training.tensors import normal, zeros

if TYPE_CHECKING:
    from seqtheory.families.attention.architectures import Transformer

EPSILON = 1e-5  # Under the normalisation's root, as in torch's transformer. It keeps the map continuous at zero.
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
    if torch.compiler.is_exporting():  # A loop over blocks of queries would fix the length.
        lags = torch.arange(q.shape[1])[:, None] - torch.arange(q.shape[1])
        return (q @ k.mT).masked_fill((lags > behind) | (lags < -ahead), -math.inf).softmax(-1) @ v
    times, parts = torch.arange(q.shape[1], device=q.device), []
    for start in range(0, len(times), QUERIES_AT_ONCE):
        own = slice(start, start + QUERIES_AT_ONCE)
        seen = slice(max(0, start - behind), own.stop + ahead)
        lags = times[own, None] - times[seen]
        band = (lags <= behind) & (lags >= -ahead)
        inputs = q[:, None, own], k[:, None, seen], v[:, None, seen]
        parts.append(nn.functional.scaled_dot_product_attention(*inputs, band, scale=1.0)[:, 0])
    return torch.cat(parts, 1)


def phases(times: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
    """cos and sin of t f_j, (times, ceil(channels / 2), 2), for frequencies f_j that fall from 1."""
    pairs = -(-channels // 2)
    frequencies = LOWEST_FREQUENCY ** (torch.arange(pairs, dtype=torch.float64, device=times.device) / pairs)
    angles = times[..., None] * frequencies
    return torch.stack([angles.cos(), angles.sin()], -1).to(dtype)


def rotated(z: Tensor, phase: Tensor) -> Tensor:
    """Each pair of channels turned by its phase, so that dot products depend on the lag alone. Pads an odd width."""
    pairs = (nn.functional.pad(z, (0, 1)) if z.shape[-1] % 2 else z).unflatten(-1, (-1, 2))
    if torch.compiler.is_exporting():  # ONNX has no complex numbers, which are faster.
        (a, b), (cos, sin) = pairs.unbind(-1), phase.unbind(-1)
        return torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2)
    return torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(phase)).flatten(-2)


def normaliser(kind: str, width: int) -> nn.Module:
    """torch's layer or RMS normalisation, or nothing."""
    if kind == "none":
        return nn.Identity()
    return {"layer": nn.LayerNorm, "rms": nn.RMSNorm}[kind](width, eps=EPSILON, dtype=torch.float64)


class Block(nn.Module):
    """u = z + sum_h W_O[h] attend(W_Q[h] z / sqrt(size), W_K[h] z, W_V[h] z), then u + W_2 act(W_1 u + b_1) + b_2.

    Each head has `size` channels. With a normalisation, each of the two branches begins with it.
    """

    def __init__(self, width: int, feedforward: int, heads: int, size: int, activation: str, norm: str) -> None:
        super().__init__()
        self.activation = activation
        self.W_Q, self.W_K, self.W_V = (normal(heads, size, width) for _ in range(3))
        self.W_O = normal(heads, width, size, scale=0.5 / math.sqrt(heads))
        self.W_1, self.b_1 = normal(feedforward, width), zeros(feedforward)
        self.W_2, self.b_2 = normal(width, feedforward, scale=0.5), zeros(width)
        self.norm_1, self.norm_2 = normaliser(norm, width), normaliser(norm, width)

    def forward(self, z: Tensor, band: tuple[int, int], phase: Tensor | None) -> Tensor:
        _, size, width = self.W_Q.shape
        source, rows = self.norm_1(z), z.reshape(-1, width)
        is_narrow = size < width  # Otherwise it is cheaper to apply W_O to the weights of the values.
        for W_Q, W_K, W_V, W_O in zip(self.W_Q / math.sqrt(size), self.W_K, self.W_V, self.W_O, strict=True):
            q, k, v = source @ W_Q.T, source @ W_K.T, source @ (W_V if is_narrow else W_O @ W_V).T
            if phase is not None:
                q, k = rotated(q, phase), rotated(k, phase)
            mixed = attend(q, k, v, *band).flatten(0, 1)
            rows = torch.addmm(rows, mixed, W_O.T) if is_narrow else rows + mixed
        return self.pointwise(rows).reshape(z.shape)

    def pointwise(self, rows: Tensor) -> Tensor:
        """The second branch, on (rows, width)."""
        hidden = getattr(nn.functional, self.activation)(torch.addmm(self.b_1, self.norm_2(rows), self.W_1.T))
        return rows + torch.addmm(self.b_2, hidden, self.W_2.T)

    def step(self, cache: Tensor, z: Tensor, phase: Tensor | None) -> tuple[Tensor, Tensor]:
        """The output for z (batch, width), and `cache` (batch, positions, 2, heads, size) with its key and value.

        Keys are cached as they are, and turned by `phase`, which is 1 at the newest position.
        """
        q, k, v = (torch.einsum("hsw,bw->bhs", W, self.norm_1(z)) for W in (self.W_Q, self.W_K, self.W_V))
        cache = torch.cat([cache, torch.stack([k, v], 1)[:, None]], 1)
        keys, values = cache.permute(2, 0, 3, 1, 4).contiguous()
        if phase is not None:
            q, keys = rotated(q.contiguous(), phase[-1]), rotated(keys, phase)
        scale = 1 / math.sqrt(values.shape[-1])
        weights = (scale * torch.einsum("bhs,bhps->bhp", q, keys)).softmax(-1)
        return self.pointwise(z + torch.einsum("bhp,bhps,hws->bw", weights, values, self.W_O)), cache


class TransformerModule(nn.Module):
    """z = U x + b, then the blocks, then y = C z + c. Attention reaches `span` - 1 positions back, or all.

    With `position="learned"`, row t of P is added to z(t).
    """

    readin, readout = ("U",), ("C", "c")
    single_precision = True

    def __init__(self, shape: "Transformer", budget: Budget, signature: Signature) -> None:
        super().__init__()
        self.position, self.causal, self.span = shape.position, shape.causal, shape.span
        self.has_clock = shape.has_clock
        width, self.size = budget["width"], shape.channels(budget)
        sizes = width, budget["feedforward"], budget["heads"], self.size
        blocks = [Block(*sizes, shape.activation, shape.normalisation) for _ in range(budget["depth"])]
        self.U = normal(width, signature.inputs, scale=0.5)
        self.b = nn.Parameter(torch.randn(width, dtype=torch.float64))
        self.blocks = nn.ModuleList(blocks)
        self.C, self.c = normal(signature.outputs, width, scale=0.1), zeros(signature.outputs)
        self.norm = normaliser(shape.normalisation, width)
        if self.position == "learned":
            self.P = normal(shape.positions, width, scale=0.5)

    def forward(self, x: Tensor) -> Tensor:
        times = torch.arange(x.shape[1], device=x.device)
        z = self.embedded(x, times)
        phase = phases(times, self.size, z.dtype) if self.position == "rotary" else None
        reach = torch.sym_min(self.span or x.shape[1], x.shape[1]) - 1
        for block in self.blocks:
            z = block(z, (reach, 0 if self.causal else reach), phase)
        return nn.functional.linear(self.norm(z), self.C, self.c)

    def embedded(self, x: Tensor, times: Tensor) -> Tensor:
        """z for the inputs x (..., inputs) at the positions `times`."""
        z = nn.functional.linear(x, self.U, self.b)
        if self.position == "sinusoidal":
            return z + phases(times, len(self.b), z.dtype).flatten(-2)[..., : len(self.b)]
        if self.position == "learned" and not torch.compiler.is_exporting() and times.max() >= len(self.P):
            raise InputError(f"This transformer has learned {len(self.P):,} positions, and the input is longer.")
        return z + self.P[times] if self.position == "learned" else z

    def step(self, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """The state is the cache, oldest position first. It follows the count of steps, if there is a clock."""
        if not self.causal:
            raise InputError("A transformer with causal=false reads later inputs, so it cannot be stepped.")
        entry = len(self.blocks), 2, *self.get_parameter("blocks.0.W_Q").shape[:2]
        state = x.new_zeros(x.shape[0], int(self.has_clock)) if state is None else state
        clock, cache = state.tensor_split([int(self.has_clock)], 1)
        cached = cache.shape[1] // math.prod(entry)
        lags = torch.arange(-cached, 1, device=x.device)
        z = self.embedded(x, clock[:, 0].round().long() if self.has_clock else -lags[:1])
        phase = phases(lags, self.size, z.dtype) if self.position == "rotary" else None
        caches = []
        for block, own in zip(self.blocks, cache.reshape(x.shape[0], cached, *entry).unbind(2), strict=True):
            z, own = cast(Block, block).step(own, z, phase)
            caches.append(own[:, torch.sym_max(cached + 2 - self.span, 0) :] if self.span else own)
        y = nn.functional.linear(self.norm(z), self.C, self.c)
        return y, torch.cat([clock + 1, torch.stack(caches, 2).flatten(1)], 1)
