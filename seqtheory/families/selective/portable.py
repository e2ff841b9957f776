"""The recurrences in torch's own operations, for any device and from any state.

Sequences are (..., time, batch). Each function takes the state before them, and gives the output and the state after.
A factor may be zero or negative, so products of factors are formed by multiplication, never through logarithms.
"""

import torch
from torch import Tensor
from torch.nn import functional

CHUNK = 64  # Steps that matrix products take at once.
CHANNEL_CHUNK = 16  # The same with a decay for each key channel, which needs a (chunk, chunk) matrix for each.


def linear_scan(a: Tensor, b: Tensor) -> Tensor:
    """h(t) = a(t) h(t-1) + b(t) from zero, along axis -2. Pairs of steps are merged: linear work, logarithmic depth."""
    time = b.shape[-2]
    if time <= 1:
        return b
    if time % 2:
        a, b = (functional.pad(each, (0, 0, 0, 1)) for each in (a, b))
    (a_even, a_odd), (b_even, b_odd) = (each.unflatten(-2, (-1, 2)).unbind(-2) for each in (a, b))
    odd = linear_scan(a_odd * a_even, a_odd * b_even + b_odd)
    even = a_even * functional.pad(odd, (0, 0, 1, -1)) + b_even
    return torch.stack([even, odd], -2).flatten(-3, -2)[..., :time, :]


def _scan_from(h: Tensor, a: Tensor, b: Tensor) -> Tensor:
    first = a[..., :1, :] * h[..., None, :] + b[..., :1, :]
    return linear_scan(a, torch.cat([first, b[..., 1:, :]], -2))


def min_gru(h: Tensor, reach: int, gate: Tensor, candidate: Tensor) -> tuple[Tensor, Tensor]:
    """`operations.min_gru_scan`, from h (channels, batch)."""
    states = _scan_from(h, 1 - reach * gate, gate * candidate)
    return states, states[:, -1]


def mamba(h: Tensor, reach: int, u: Tensor, step: Tensor, B: Tensor, C: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
    """`operations.mamba_scan`, from h (channels, states, batch)."""
    factor = reach * torch.exp(-step[:, None] * rate[..., None, None]) + (1 - reach)
    states = _scan_from(h, factor, (step * u)[:, None] * B)
    return (states * C).sum(1), states[:, :, -1]


def convolution(buffer: Tensor, silu: bool, x: Tensor, taps: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """`operations.short_convolution`, after the inputs in `buffer` (channels, taps - 1, batch), the oldest first."""
    known, time = torch.cat([buffer, x], 1), x.shape[1]
    y = bias[:, None, None]
    for start, tap in enumerate(taps.flip(1).T):
        y = y + tap[:, None, None] * known[:, start : start + time]
    return functional.silu(y) if silu else y, known[:, time:]


def matrix(S: Tensor, q: Tensor, k: Tensor, v: Tensor, a: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    """The recurrence of `compiled.matrix`, from S (heads, keys, values, batch).

    Within a chunk, S(t) = P(t) S + sum_{s <= t} D(t, s) k(s) u(s)', where D(t, s) is the product of the decays after s
    up to t, and P(t) that of all up to t. The delta rule's u then solves a triangular system (Yang et al. 2024).
    """
    time, erases = q.shape[2], beta.shape[1] > 0
    if torch.compiler.is_exporting() and time < CHANNEL_CHUNK:
        return _matrix_by_steps(S, q, k, v, a, beta)
    size = min(time, CHANNEL_CHUNK if a.shape[1] > 1 else CHUNK)
    a = _chunks(a if a.shape[1] else torch.ones_like(q[:, :1]), size, fill=1.0).mT[..., None]
    q, k, v, beta = (_chunks(each, size) for each in (q, k, v, beta))
    impulses = torch.eye(size, dtype=a.dtype, device=a.device)
    D = linear_scan(a, impulses.expand(*a.shape[:-1], size))
    P = (D[..., 0] * a[..., 0, :]).mT

    def scores(queries: Tensor) -> Tensor:
        if D.shape[-3] == 1:
            return queries @ k.mT * D[..., 0, :, :]
        return (queries.mT[..., :, None] * D * k.mT[..., None, :]).sum(-3)

    if erases:
        system, sides = beta * scores(k), beta * torch.cat([v, P * k], -1)
        solved = torch.linalg.solve_triangular(system, sides, upper=False, unitriangular=True)
        v, reads = solved.split([v.shape[-1], k.shape[-1]], -1)
        erasers = reads.unbind()
    S, starts, writes = S.permute(3, 0, 1, 2), [], []
    for index, (values, keys, decay) in enumerate(zip(v, D[..., -1, :] * k.mT, P[..., -1, :, None], strict=True)):
        starts.append(S)
        writes.append(values - erasers[index] @ S if erases else values)
        S = decay * S + keys @ writes[-1]
    o = (P * q) @ torch.stack(starts) + scores(q) @ torch.stack(writes)
    return o.permute(2, 4, 0, 3, 1).flatten(2, 3)[:, :, :time], S.permute(1, 2, 3, 0)


def _matrix_by_steps(S: Tensor, q: Tensor, k: Tensor, v: Tensor, a: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    """`matrix` as it is defined, for the few writes of an exported step. ONNX has no triangular solver."""
    outputs = []
    for t in range(q.shape[2]):
        key, value = k[:, :, t, None], v[:, :, t]
        if a.shape[1]:
            S = a[:, :, t, None] * S
        if beta.shape[1]:
            value = beta[:, :, t] * (value - (key * S).sum(1))
        S = S + key * value[:, None]
        outputs.append((q[:, :, t, None] * S).sum(1))
    return torch.stack(outputs, 2), S


def _chunks(x: Tensor, size: int, fill: float = 0.0) -> Tensor:
    """(heads, channels, time, batch) as (chunks, batch, heads, size, channels), with the last chunk filled up."""
    x = functional.pad(x, (0, 0, 0, -x.shape[2] % size), value=fill) if x.shape[1] else x[:, :, :0]
    return x.unflatten(2, (x.shape[2] // size, size)).permute(2, 4, 0, 3, 1)
