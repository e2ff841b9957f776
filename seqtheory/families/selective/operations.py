"""What the layers are made of: compiled on the CPU, and in torch's own operations elsewhere or from a given state.

Sequences are (..., channels, time, batch). With the batch last, every operation is on contiguous vectors, whatever the
number of channels.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from seqtheory.core.errors import InputError
from seqtheory.families.selective import portable
from seqtheory.families.selective.compiled import diagonal, gates, local, matrix
from seqtheory.numerics.lanes import LANES
from seqtheory.training.compiled import Backward, Forward, differentiable, is_compilable


class Carry:
    """A state (batch, numbers), or None at rest. Each operation in turn takes its part, and leaves the next one."""

    def __init__(self, state: Tensor | None) -> None:
        self.unread = state
        self.parts: list[Tensor] = []

    def take(self, shape: Sequence[int], like: Tensor) -> Tensor:
        """The next part, as (*shape, batch)."""
        size, batch = prod(shape), like.shape[-1]
        if self.unread is None:
            return like.new_zeros(*shape, batch)
        if self.unread.ndim != 2 or self.unread.shape[0] != batch or self.unread.shape[1] < size:
            raise InputError("The state must be None, or what this model's `step` gave for a batch of this size.")
        part, self.unread = self.unread[:, :size], self.unread[:, size:]
        return part.T.reshape(*shape, batch)

    def state(self) -> Tensor:
        """The parts that were left, as (batch, numbers)."""
        if self.unread is not None and self.unread.shape[1]:
            raise InputError(f"The state has {self.unread.shape[1]} numbers more than this model carries.")
        return torch.cat([part.flatten(0, -2) for part in self.parts]).T


def matrix_scan(
    q: Tensor, k: Tensor, v: Tensor, decay: Tensor | None, beta: Tensor | None, carry: Carry | None = None
) -> Tensor:
    """o = S' q, after S <- diag(decay) S and then, for each write, S <- S + k v', or S <- S + beta k (v - S' k)'.

    q is (heads, keys, time, batch), and `decay` the same or (heads, 1, time, batch). k, v and beta have a first axis
    for the writes of a step, and beta has one channel.
    """
    writes = len(k)
    if writes > 1:  # Each write becomes a step of its own. The first one decays, and the last one is read.
        q = _interleaved([torch.zeros_like(q)] * (writes - 1) + [q])
        decay = None if decay is None else _interleaved([decay] + [torch.ones_like(decay)] * (writes - 1))
    absent = q.detach()[:, :0]
    k, v, beta = (absent if each is None else _interleaved(each) for each in (k, v, beta))
    sequences = q, k, v, absent if decay is None else decay, beta
    shape = *q.shape[:2], v.shape[1]
    forward = partial(matrix.forward, torch.is_grad_enabled())
    o = _run(forward, matrix.backward, portable.matrix, (), sequences, (), shape, carry)
    return o[:, :, writes - 1 :: writes]


def mamba_scan(
    u: Tensor, step: Tensor, rate: Tensor, B: Tensor, C: Tensor, negative: bool = False, carry: Carry | None = None
) -> Tensor:
    """C.h for h <- f h + step u B in each channel, with f = exp(-step rate), or 2 f - 1 if `negative`.

    u and step are (channels, time, batch), B and C (states, time, batch), and rate (channels, states).
    """
    passes = diagonal.mamba_forward, diagonal.mamba_backward, portable.mamba
    return _run(*passes, (1 + negative,), (u, step, B, C), (rate,), rate.shape, carry)


def min_gru_scan(gate: Tensor, candidate: Tensor, negative: bool = False, carry: Carry | None = None) -> Tensor:
    """h <- (1 - gate) h + gate candidate, with the factor 1 - 2 gate if `negative`."""
    passes = diagonal.min_gru_forward, diagonal.min_gru_backward, portable.min_gru
    return _run(*passes, (1 + negative,), (gate, candidate), (), gate.shape[:1], carry)


def short_convolution(x: Tensor, taps: Tensor, bias: Tensor, silu: bool, carry: Carry | None = None) -> Tensor:
    """bias + sum_s taps[:, s] x(t - s) in each channel, and then SiLU if `silu`."""
    passes = local.convolution_forward, local.convolution_backward, portable.convolution
    return _run(*passes, (silu,), (x,), (taps, bias), (len(x), taps.shape[1] - 1), carry)


def normalised(x: Tensor, gain: Tensor, floor: float) -> Tensor:
    """gain x / sqrt(floor + |x|^2), for x (..., channels, time, batch). A positive floor keeps it continuous at 0."""
    if not is_compilable(x, gain):
        return gain[:, None, None] * x * torch.rsqrt(floor + x.square().sum(-3, keepdim=True))
    groups = x.reshape(prod(x.shape[:-3]), len(gain), prod(x.shape[-2:]))
    forward = partial(local.normalisation_forward, floor)
    return differentiable(forward, local.normalisation_backward, groups, gain).view(x.shape)


def gated(gate: Tensor, x: Tensor, bypass: Tensor | None = None, skip: Tensor | None = None) -> Tensor:
    """silu(gate) (x + skip bypass), where `skip` has a factor for each index of the first axis."""
    if not is_compilable(gate, x) or x.numel() % (len(x) * LANES):
        if bypass is not None and skip is not None:
            x = x + skip.view(-1, *[1] * (x.ndim - 1)) * bypass
        return torch.nn.functional.silu(gate) * x
    if bypass is None or skip is None:
        bypass, skip = x.new_empty(len(x), 0), x.new_empty(0)
    rows = (each.flatten(1) for each in (gate, x, bypass))
    return differentiable(gates.gated_forward, gates.gated_backward, *rows, skip).view(x.shape)


def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x))."""
    if is_compilable(x, x) and x.numel() % LANES == 0:
        return differentiable(gates.softplus_forward, gates.softplus_backward, x)
    return torch.logaddexp(x, x.new_zeros(()))  # torch's own softplus jumps at 20, where it turns to x.


def _interleaved(parts: Tensor | list[Tensor]) -> Tensor:
    """Sequences of one shape as a single one, in which they take turns."""
    if isinstance(parts, Tensor) and len(parts) == 1:
        return parts.squeeze(0)
    return torch.stack(list(parts), -2).flatten(-3, -2)


def _run(
    forward: Forward,
    backward: Backward,
    in_torch: Callable[..., tuple[Tensor, Tensor]],
    options: tuple[Any, ...],
    sequences: tuple[Tensor, ...],
    weights: tuple[Tensor, ...],
    state_shape: Sequence[int],
    carry: Carry | None,
) -> Tensor:
    """A recurrence's output. Each of its three forms takes the options, the sequences and the weights, in order."""
    first, tensors = sequences[0], (*sequences, *weights)
    if carry is None and all(is_compilable(each, first) for each in tensors):
        batch = first.shape[-1]
        if spare := -batch % LANES:
            tensors = *(torch.cat([x, x.new_zeros(*x.shape[:-1], spare)], -1) for x in sequences), *weights
        output = differentiable(partial(forward, *options), partial(backward, *options), *tensors)
        return output[..., :batch] if spare else output
    carry = carry or Carry(None)
    # Half precision cannot hold a long sum, and has no triangular solver.
    tensors = tuple(each.to(torch.promote_types(each.dtype, torch.float32)) for each in tensors)
    with torch.autocast("cuda" if first.is_cuda else "cpu", enabled=False):
        output, state = in_torch(carry.take(state_shape, tensors[0]), *options, *tensors)
    carry.parts.append(state)
    return output.to(first.dtype)
