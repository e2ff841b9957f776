"""A residual stack of dilated convolutions, compiled, with the backward pass written out.

Layer k adds act(A_k [z(t); z(t - 2^k); 1]) to z(t). One sequence goes through all layers before the next, and so
stays in the cache.
"""

import numpy as np

from seqtheory.numerics.activations import activate, compiled, slope
from seqtheory.numerics.arrays import Array


@compiled
def forward(kind: int, A: Array, z: Array, keep: bool) -> tuple[Array, Array]:
    """The stack's output for z (batch, width, time) and A (depth, width, 2 width + 1).

    Also what each layer added, (batch, depth, width, time), if it is to `keep` that for `backward`.
    """
    batch, width, time = z.shape
    out, taps = z.copy(), np.ones((2 * width + 1, time), z.dtype)
    added = np.empty((batch if keep else 1, len(A) if keep else 1, width, time), z.dtype)
    for b in range(batch):
        for k in range(len(A)):
            term = added[b, k] if keep else added[0, 0]
            _gather(out[b], 1 << k, taps)
            np.dot(A[k], taps, term)
            activate(kind, term.ravel())
            _add(out[b].ravel(), term.ravel())
    return out, added


@compiled
def backward(kind: int, A: Array, z: Array, added: Array, dout: Array) -> tuple[Array, Array]:
    """The gradients of A and z, from that of the output."""
    batch, width, time = z.shape
    dA, dz, term = np.zeros_like(A), dout.copy(), np.empty_like(A[0])
    transposed = np.ascontiguousarray(A[:, :, :-1].transpose(0, 2, 1))
    taps, dtaps = np.ones((len(A), 2 * width + 1, time), z.dtype), np.empty((2 * width, time), z.dtype)
    dsum = np.empty((width, time), z.dtype)
    for b in range(batch):
        state = z[b].copy()
        for k in range(len(A)):
            _gather(state, 1 << k, taps[k])
            _add(state.ravel(), added[b, k].ravel())
        for k in range(len(A) - 1, -1, -1):
            flat, values, above = dsum.ravel(), added[b, k].ravel(), dz[b].ravel()
            for i in range(len(flat)):
                flat[i] = above[i] * slope(kind, values[i])
            np.dot(dsum, taps[k].T, term)
            _add(dA[k].ravel(), term.ravel())
            np.dot(transposed[k], dsum, dtaps)
            _add(above, dtaps[:width].ravel())
            lag = min(1 << k, time)
            for i in range(width):
                _add(dz[b, i, : time - lag], dtaps[width + i, lag:])
    return dA, dz


@compiled
def _gather(z: Array, lag: int, taps: Array) -> None:
    width, time = z.shape
    lag = min(lag, time)
    for i in range(width):
        row, now, before = z[i], taps[i], taps[width + i, lag:]
        taps[width + i, :lag] = 0
        for t in range(time):
            now[t] = row[t]
        for t in range(time - lag):
            before[t] = row[t]


@compiled
def _add(total: Array, term: Array) -> None:
    for i in range(len(total)):
        total[i] += term[i]
