"""A state-space kernel with about 20 more bits than float64 has, on every platform and at the speed of BLAS."""

import numpy as np

from seqtheory.numerics.arrays import Array

GAIN = 2.0**-19  # the rounding of a product here over that of a float64 one, for up to 4,096 states

Pair = tuple[Array, Array]
"""A matrix as an unevaluated sum: its float64 value, and what that leaves out."""


def precise_response(W: Array, U: Array, C: Array, lags: int) -> tuple[Array, Array]:
    """C W^s U for s < lags, as (lags, outputs, inputs), and the state W^lags U. Each is rounded only at the end."""
    block = 1 << (lags.bit_length() + 1) // 2  # about sqrt(lags): s = block i + j
    near, stride = _orbit(_exact(U.T), _exact(W.T), block)
    far, _ = _orbit(_exact(C), _transposed(stride), -(-lags // block))
    product = _product(far, _transposed(near))[0].reshape(-1, len(C), block, U.shape[1])
    state, power = _exact(U), _exact(W)
    for bit in range(lags.bit_length()):
        if lags >> bit & 1:
            state = _product(power, state)
        power = _product(power, power)
    return product.transpose(0, 2, 1, 3).reshape(-1, len(C), U.shape[1])[:lags], state[0]


def _orbit(rows: Pair, power: Pair, count: int) -> tuple[Pair, Pair]:
    """The stack of rows @ power^s for s < k, and power^k, for the first power of two k that reaches `count`."""
    for _ in range((count - 1).bit_length()):
        later = _product(rows, power)
        rows = np.vstack([rows[0], later[0]]), np.vstack([rows[1], later[1]])
        power = _product(power, power)
    return rows, power


def _exact(matrix: Array) -> Pair:
    return matrix, np.zeros_like(matrix)


def _transposed(pair: Pair) -> Pair:
    return pair[0].T, pair[1].T


def _product(left: Pair, right: Pair) -> Pair:
    """The leading bits of each row and column multiply without rounding; the rest is small, and so is its rounding."""
    bits = (53 - len(right[0]).bit_length()) // 2  # A sum of such products fits in float64's 53 bits.
    a, b = _leading(left[0], bits), _leading(right[0].T, bits).T
    main, rest = a @ b, a @ (right[0] - b + right[1]) + (left[0] - a + left[1]) @ right[0]
    total = main + rest
    taken = total - main  # Knuth's two-sum
    return total, (main - (total - taken)) + (rest - taken)


def _leading(matrix: Array, bits: int) -> Array:
    shift = np.frexp(np.abs(matrix).max(axis=1, keepdims=True))[1] - bits
    return np.ldexp(np.round(np.ldexp(matrix, -shift)), shift)
