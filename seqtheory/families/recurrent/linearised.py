"""Each cell as a linear system with a bounded remainder, and a stack of them as one. See docs/recurrent.md."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.core.linearisation import Linearisation
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.systems.state_space import System
from seqtheory.numerics.tap_norms import EPSILON, tap_norm


class LinearLayer(NamedTuple):
    """s(t) = A s(t-1) + B x(t) + N s(t) + d(t), where the layer's state is s + `level`, and ends with h.

    `remainder` bounds |d| from bounds on each |s_i| and |x_i|. N is strictly lower triangular.
    """

    A: Array
    B: Array
    remainder: Callable[[Array, Array], Array]
    rests: bool
    level: Array | float = 0.0
    N: Array | float = 0.0


def squashing(layer: Arrays, activation: str, dt: float | None) -> LinearLayer:
    """A tanh or hardtanh layer, about 0."""
    W, U, bias = layer["W"], layer["U"], np.abs(layer["b"])

    def remainder(S: Array, X: Array) -> Array:
        reach = np.abs(W) @ S + np.abs(U) @ X + bias
        return (dt or 1) * (bias + (_bend(reach) if activation == "tanh" else np.maximum(reach - 1, 0)))

    A, B = (np.eye(len(W)) + dt * W, dt * U) if dt else (W, U)
    return LinearLayer(A, B, remainder, rests=not bias.any())


def rectified(layers: Sequence[Arrays]) -> list[LinearLayer]:
    """ReLU layers, each about its first state under no input."""
    linear, level = [], np.zeros(layers[0]["U"].shape[1])
    for layer in layers:
        linear.append(_rectified(layer, level))
        level = np.asarray(linear[-1].level)
    return linear


def _rectified(layer: Arrays, below: Array) -> LinearLayer:
    W, U = layer["W"], layer["U"]
    bias, unsure = affine(U, below, layer["b"])
    level, is_on = np.maximum(bias, 0), (bias > 0)[:, None]
    drift = unsure + sum(map(np.abs, affine(W, level, np.zeros(len(W)))))  # What the level adds from step 1 on.

    def remainder(S: Array, X: Array) -> Array:
        return drift + np.maximum(np.abs(W) @ S + np.abs(U) @ X + drift - np.abs(bias), 0)

    return LinearLayer(is_on * W, is_on * U, remainder, not drift.any(), level)


def gru(layer: Arrays) -> LinearLayer:
    """A GRU layer about 0, with each gate held at the value that its bias gives."""
    W, U = np.split(layer["W"], 3)[2], np.split(layer["U"], 3)[2]
    b_r, b_u, b_x = np.split(layer["b"], 3)
    reset, kept, taken = scipy.special.expit([b_r, b_u, -b_u])
    bias = np.abs(b_x) + np.abs(layer["b_n"])

    def remainder(S: Array, X: Array) -> Array:
        reach_r, reach_u, _ = np.split(_reach(layer, S, X), 3)
        from_state = np.abs(W) @ S
        slip = bias + _swing(b_r, reach_r) * from_state
        candidate = np.abs(U) @ X + reset * from_state + slip
        return taken * (slip + _bend(candidate)) + _swing(b_u, reach_u) * (S + candidate)

    A = np.diag(kept) + (taken * reset)[:, None] * W
    return LinearLayer(A, taken[:, None] * U, remainder, rests=not bias.any())


def lstm(layer: Arrays) -> LinearLayer:
    """An LSTM layer likewise. Its state is the cells, then h."""
    W, U = np.split(layer["W"], 4)[2], np.split(layer["U"], 4)[2]
    b_i, b_f, b_g, b_o = np.split(layer["b"], 4)
    i, f, o = scipy.special.expit([b_i, b_f, b_o])

    def remainder(S: Array, X: Array) -> Array:
        cells, h = np.split(S, 2)
        reach_i, reach_f, reach_g, reach_o = np.split(_reach(layer, h, X), 4)
        candidate = reach_g + np.abs(b_g)
        from_gates = _swing(b_f, reach_f) * cells + _swing(b_i, reach_i) * candidate
        of_cells = from_gates + i * (np.abs(b_g) + _bend(candidate))
        return np.concatenate([of_cells, _swing(b_o, reach_o) * cells + o * _bend(cells)])

    zero = np.zeros_like(W)
    A, N = np.block([[np.diag(f), i[:, None] * W], [zero, zero]]), np.block([[zero, zero], [np.diag(o), zero]])
    return LinearLayer(A, np.vstack([i[:, None] * U, np.zeros_like(U)]), remainder, not b_g.any(), N=N)


def stack(layers: Sequence[LinearLayer], C: Array, c: Array, log_size: Callable[[float], float]) -> Linearisation:
    """The whole network. `log_size` is as `Linearisation.log_growth`, for the last layer's h."""
    size, inputs, width = len(layers[0].A), layers[0].B.shape[1], C.shape[1]
    states = size * len(layers)
    A, N, B, level = (
        np.zeros((states, states)),
        np.zeros((states, states)),
        np.zeros((states, inputs)),
        np.zeros(states),
    )
    B[:size] = layers[0].B
    for start, layer in zip(range(0, states, size), layers, strict=True):
        own = slice(start, start + size)
        A[own, own], N[own, own], level[own] = layer.A, layer.N, layer.level
        if start:
            N[own, start - width : start] = layer.B
    E = np.eye(states)
    for row in np.flatnonzero(N.any(axis=1)):  # (I - N)^-1, by substitution.
        E[row] += N[row, :row] @ E[:row]

    def remainder(S: Array, radius: float) -> Array:
        boxes = np.split(S, len(layers))
        below = [np.full(inputs, radius), *(box[-width:] for box in boxes[:-1])]
        return np.concatenate([layer.remainder(*each) for layer, *each in zip(layers, boxes, below, strict=True)])

    def log_growth(steps: float) -> float:
        return math.log1p(tap_norm(C, 2) + tap_norm(c, 2)) + max(log_size(steps), 0)

    system = System(E @ A, E @ B, np.pad(C, ((0, 0), (states - width, 0))))
    offset = sum(tap_norm(part, 2) for part in affine(C, level[-width:], c))
    return Linearisation(system, E, remainder, all(layer.rests for layer in layers), offset, level, log_growth)


def rectified_log_size(layers: Sequence[Arrays], steps: float) -> float:
    """L with |h(t)| <= exp(L) (1 + max |x|) for t < steps, in the last of a stack of ReLU layers."""
    total = 0.0
    for layer in layers:
        W, recurs = layer["W"], layer["W"].any(axis=1)
        rate = np.linalg.norm(W * recurs, 2) * (1 + len(W) * EPSILON)
        drive = 1 + tap_norm(layer["U"], 2) + tap_norm(layer["b"], 2)
        total += math.log(drive * (tap_norm(W, 2) + 2) * steps) + steps * math.log(max(rate, 1))
    return total


def affine(M: Array, v: Array, b: Array) -> tuple[Array, Array]:
    """M v + b, and a bound on its rounding, which is zero if v holds powers of two and the result is a float64."""
    if not v.any():
        return b, np.zeros_like(b)
    terms = np.column_stack([M * v, b])
    values = np.array([math.fsum(row) for row in terms])
    residues = np.array([math.fsum(row) for row in np.column_stack([terms, -values])])
    is_rounded = np.frexp(np.abs(v))[0] > 0.5
    return values, 2 * np.abs(residues) + EPSILON * np.abs(M) @ (np.abs(v) * is_rounded)


def _reach(layer: Arrays, h: Array, x: Array) -> Array:
    return np.abs(layer["W"]) @ h + np.abs(layer["U"]) @ x


def _bend(reach: Array) -> Array:
    """A bound on |tanh z - z| for |z| <= reach."""
    return reach**3 / 3


def _swing(bias: Array, reach: Array) -> Array:
    """A bound on |sigmoid(bias + z) - sigmoid(bias)| for |z| <= reach: its slope at a is below 1/4 and exp(-|a|)."""
    return reach * np.exp(np.minimum(reach - np.abs(bias), -math.log(4)))
