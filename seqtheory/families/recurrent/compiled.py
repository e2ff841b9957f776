"""Recurrent cells as compiled scans, with the backward pass written out.

One matrix A holds a whole network. It maps z(t) = [h(t-1); x(t); 1] to the cell's gates, and in its last rows to the
output y(t-1), so a step is one matrix product. The batch is the last axis, which makes each gate a contiguous vector.
"""

import numpy as np

from seqtheory.numerics.activations import TANH, activate, compiled, sigmoid, slope
from seqtheory.numerics.arrays import Array

GRU, LSTM = -1, -2
"""A cell is one of these, or the activation of a plain RNN."""


@compiled
def forward(cell: int, dt: float, width: int, A: Array, x: Array, keep: bool) -> tuple[Array, Array, Array, Array]:
    """y (batch, time, outputs) for x (batch, time, inputs), and the trace that `backward` needs, if it is to `keep` it.

    A plain RNN with dt > 0 takes Euler steps of dh/dt = act(...).
    """
    batch, time, inputs = x.shape
    size, hidden = width * batch, width if cell >= 0 else 4 * width
    slots = time + 2 if keep else 2
    z = np.empty((slots, A.shape[1], batch), A.dtype)
    gates = np.empty((slots, len(A), batch), A.dtype)
    memory = np.empty((slots, 2 * size if cell == LSTM else 0), A.dtype)
    y = np.empty((batch, time, len(A) - hidden), A.dtype)
    flat_z, flat_gates = z.reshape(slots, -1), gates.reshape(slots, -1)
    z[0], memory[0] = 0, 0
    for t in range(time + 1):
        now, then = t % slots, (t + 1) % slots
        for b in range(batch):
            z[now, -1, b] = 1
        for i in range(inputs):
            for b in range(batch):
                z[now, width + i, b] = x[b, t, i] if t < time else 0
        np.dot(A, z[now], gates[now])
        for o in range(y.shape[2] if t else 0):
            for b in range(batch):
                y[b, t - 1, o] = gates[now, hidden + o, b]
        if cell == LSTM:
            _lstm(size, flat_gates[now], memory[now], memory[then], flat_z[then])
        elif cell == GRU:
            _gru(size, flat_gates[now], flat_z[now], flat_z[then])
        else:
            _plain(size, cell, dt, flat_gates[now], flat_z[now], flat_z[then])
    return y, z, gates, memory


@compiled
def backward(
    cell: int, dt: float, width: int, A: Array, z: Array, gates: Array, memory: Array, dy: Array
) -> tuple[Array, Array]:
    """The gradients of A and x, from that of y and the trace of `forward`."""
    batch, time, outputs = dy.shape
    size, hidden, inputs = width * batch, len(A) - outputs, A.shape[1] - width - 1
    dA, term, transposed = np.zeros_like(A), np.empty_like(A), np.ascontiguousarray(A.T)
    dx = np.empty((batch, time, inputs), A.dtype)
    dz, dgates, carried = np.zeros_like(z[0]), np.zeros_like(gates[0]), np.zeros(size, A.dtype)
    flat_z, flat_gates = z.reshape(len(z), -1), gates.reshape(len(z), -1)
    dh, flat_dgates, flat_dA, flat_term = dz.ravel(), dgates.ravel(), dA.ravel(), term.ravel()
    for t in range(time, -1, -1):
        if t < time and cell == LSTM:
            _lstm_backward(size, flat_gates[t], memory[t], memory[t + 1], dh, carried, flat_dgates)
        elif t < time and cell == GRU:
            _gru_backward(size, flat_gates[t], flat_z[t], dh, carried, flat_dgates)
        elif t < time:
            _plain_backward(size, cell, dt, flat_gates[t], dh, carried, flat_dgates)
        for o in range(outputs):
            for b in range(batch):
                dgates[hidden + o, b] = dy[b, t - 1, o] if t else 0
        np.dot(transposed, dgates, dz)
        np.dot(dgates, z[t].T, term)
        for k in range(len(flat_dA)):
            flat_dA[k] += flat_term[k]
        for i in range(inputs if t < time else 0):
            for b in range(batch):
                dx[b, t, i] = dz[width + i, b]
    return dA, dx


@compiled
def _plain(size: int, kind: int, dt: float, gates: Array, h: Array, after: Array) -> None:
    activate(kind, gates[:size])
    step = gates.dtype.type(dt)
    for k in range(size):
        after[k] = h[k] + step * gates[k] if dt else gates[k]


@compiled
def _plain_backward(size: int, kind: int, dt: float, gates: Array, dh: Array, carried: Array, dgates: Array) -> None:
    if dt:
        step = gates.dtype.type(dt)
        for k in range(size):
            carried[k] += dh[k]
            dh[k] = step * carried[k]
    for k in range(size):
        dgates[k] = dh[k] * slope(kind, gates[k])


@compiled
def _gru(size: int, gates: Array, h: Array, after: Array) -> None:
    """Gates: reset r, update u, and the state's and the input's parts of n = tanh(n_x + r n_h); h' = n + u (h - n)."""
    sigmoid(gates[: 2 * size])
    r, u, n_h, n = _quarters(size, gates)
    for k in range(size):
        n[k] += r[k] * n_h[k]
    activate(TANH, n)
    for k in range(size):
        after[k] = n[k] + u[k] * (h[k] - n[k])


@compiled
def _gru_backward(size: int, gates: Array, h: Array, dh: Array, carried: Array, dgates: Array) -> None:
    r, u, n_h, n = _quarters(size, gates)
    dr, du, dn_h, dn = _quarters(size, dgates)
    one = gates.dtype.type(1)
    for k in range(size):
        total = dh[k] + carried[k]
        carried[k] = total * u[k]
        du[k] = total * (h[k] - n[k]) * u[k] * (one - u[k])
        dn[k] = total * (one - u[k]) * (one - n[k] * n[k])
    for k in range(size):
        dn_h[k] = dn[k] * r[k]
        dr[k] = dn[k] * n_h[k] * r[k] * (one - r[k])


@compiled
def _lstm(size: int, gates: Array, before: Array, memory: Array, h: Array) -> None:
    """Gates i, f, g, o; c' = f c + i g and h' = o tanh(c'). `memory` holds c', then tanh(c')."""
    i, f, g, o = _quarters(size, gates)
    sigmoid(gates[: 2 * size])
    activate(TANH, g)
    sigmoid(o)
    squashed = memory[size:]
    for k in range(size):
        memory[k] = squashed[k] = f[k] * before[k] + i[k] * g[k]
    activate(TANH, squashed)
    for k in range(size):
        h[k] = o[k] * squashed[k]


@compiled
def _lstm_backward(size: int, gates: Array, before: Array, memory: Array, dh: Array, dc: Array, dgates: Array) -> None:
    i, f, g, o = _quarters(size, gates)
    di, df, dg, do = _quarters(size, dgates)
    one, squashed = gates.dtype.type(1), memory[size:]
    for k in range(size):
        do[k] = dh[k] * squashed[k] * o[k] * (one - o[k])
        dc[k] += dh[k] * o[k] * (one - squashed[k] * squashed[k])
    for k in range(size):
        di[k] = dc[k] * g[k] * i[k] * (one - i[k])
        dg[k] = dc[k] * i[k] * (one - g[k] * g[k])
    for k in range(size):
        df[k] = dc[k] * before[k] * f[k] * (one - f[k])
        dc[k] *= f[k]


@compiled
def _quarters(size: int, gates: Array) -> tuple[Array, Array, Array, Array]:
    return gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size], gates[3 * size : 4 * size]
