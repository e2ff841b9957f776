"""Bare layers that track a product in a group exactly, given its orthogonal matrices R (order, d, d).

A state starts at zero, so it holds R e - e for the product R so far and a fixed vector e: the token g acts by
h <- R[g] h + (R[g] e - e), and the layer's write supplies the second term. Tokens are one-hot, so column g of a weight
is what the token g selects. Each function fills zeroed weights, and gives the layer's output for each product.
"""

import numpy as np
import scipy

from seqtheory.families.selective.sizes import MatrixLayer
from seqtheory.numerics.arrays import Array, Arrays

SATURATED = 50.0  # At +-this, in float64, the sigmoid is 1 or 2e-22, and softplus and SiLU are 50 or under 1e-20.
KEY_LENGTH = 1e8  # Against its square, the floor of the keys' normalisation is lost in rounding.
ROUNDING = 1e-9  # Far above the error of a matrix's entries, and far below the distance between two of the matrices.
DRAWS = 64  # Of the vectors that write and read the state. The pair that keeps the products farthest apart is taken.


def reflections(R: Array) -> list[Array]:
    """The fewest unit vectors k such that applying I - 2 k k' for each in turn is applying R."""
    identity, normals = np.eye(len(R)), []
    while (moved := np.linalg.norm(R - identity, axis=1)).max() > ROUNDING:
        axis = moved.argmax()
        # This reflection swaps the axis with its preimage, so what remains of R fixes that axis too.
        normals.append((R - identity)[axis] / moved[axis])
        R = R - 2 * np.outer(R @ normals[-1], normals[-1])
    return normals


def flips(R: Array) -> Array | None:
    """(d, order): 1 where a token negates a coordinate, else 0. None unless the matrices are diagonal."""
    signs = np.einsum("gii->ig", R)
    return (signs < 0).astype(float) if np.abs(signs).min() > 1 - ROUNDING else None


def by_reflections(weights: Arrays, layer: MatrixLayer, R: Array) -> Array:
    """The delta rule with beta = 2 reflects S + E if the value is -E' k. Only the first head is used."""
    (order, d, _), columns = R.shape, min(layer.values, R.shape[1])
    q, E, outputs = _separating(R, columns)
    keys = weights["mixer.k.weight"].reshape(layer.writes, layer.heads, layer.keys, order)
    values = weights["mixer.v.weight"].reshape(layer.writes, layer.heads, layer.values, order)
    for token, matrix in enumerate(R):
        for write, normal in enumerate(reflections(matrix)):  # Any further write has the key zero, and does nothing.
            keys[write, 0, :d, token] = KEY_LENGTH * normal
            values[write, 0, :columns, token] = -E.T @ normal
    weights["mixer.q.bias"][:d] = q
    weights["mixer.beta.bias"][:] = SATURATED
    if layer.decay:
        weights["mixer.step.bias"][:] = -SATURATED
    return outputs


def by_key_signs(weights: Arrays, flipped: Array) -> Array:
    """GLA: a key channel for each coordinate. The output is the binary number whose digits they are."""
    d = len(flipped)
    _flip_decays(weights, flipped)
    weights["mixer.k.weight"][:d] = flipped
    weights["mixer.v.bias"][0] = 1
    weights["mixer.q.bias"][:d] = 2.0 ** np.arange(d)
    return flipped.T @ weights["mixer.q.bias"][:d, None]


def by_head_signs(weights: Arrays, layer: MatrixLayer, flipped: Array) -> Array:
    """Mamba-2: a head for each coordinate. The step size, by which it writes, is zero unless the token flips it."""
    _flip_decays(weights, flipped)
    weights["mixer.q.bias"][:: layer.keys] = weights["mixer.k.bias"][:: layer.keys] = 1
    weights["mixer.v.bias"][:: layer.values] = 1 / SATURATED
    return np.kron(flipped.T, np.eye(1, layer.values))


def by_mamba(weights: Arrays, flipped: Array) -> Array:
    """A channel for each coordinate, whose u and step size are 50 if the token flips it, and else 0."""
    d = len(flipped)
    weights["mixer.u.weight"][:d] = SATURATED * flipped
    weights["mixer.filter.taps"][:, 0] = 1
    weights["mixer.step.weight"][:d, :d] = 2 * np.eye(d)
    weights["mixer.step.bias"][:] = -SATURATED
    weights["mixer.gate.bias"][:] = SATURATED
    weights["mixer.B.bias"][0], weights["mixer.C.bias"][0] = 1 / SATURATED**2, 1 / SATURATED
    return flipped.T


def by_min_gru(weights: Arrays, flipped: Array) -> Array:
    """A state for each coordinate: an open gate makes h <- 1 - h, and a shut one keeps it."""
    weights["mixer.gate.weight"][: len(flipped)] = SATURATED * (2 * flipped - 1)
    weights["mixer.candidate.bias"][: len(flipped)] = 1
    return flipped.T


def least_distance(points: Array) -> float:
    """Between two of the rows."""
    return float(scipy.spatial.KDTree(points).query(points, 2)[0][:, 1].min())


def _flip_decays(weights: Arrays, flipped: Array) -> None:
    """The factor 2 exp(-step) - 1 is -1 where the token flips, and 1 elsewhere."""
    weights["mixer.step.weight"][: len(flipped)] = SATURATED * (2 * flipped - 1)


def _separating(R: Array, columns: int) -> tuple[Array, Array, Array]:
    """q (d,) and E (d, columns) for which the outputs (R E - E)' q all differ, and those outputs."""
    rng, d, candidates = np.random.default_rng(0), R.shape[1], []
    for _ in range(DRAWS):
        q, E = (np.linalg.qr(rng.standard_normal((d, size)))[0] for size in (1, columns))
        candidates.append((q[:, 0], E, q[:, 0] @ (R @ E - E)))
    # Equally good draws tie but for rounding, which must not choose among them.
    return max(candidates, key=lambda candidate: round(least_distance(candidate[2]) / ROUNDING))
