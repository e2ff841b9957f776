"""The kernel C W^s U of a state-space system, by blocked powers."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array

NEGLIGIBLE = 1e-150  # Smaller entries of a power are dropped: their products turn subnormal, and 100 times slower.
BLOWN_UP = 1e100  # A power this large is unstable, and one more squaring still does not overflow.


class System(NamedTuple):
    """The kernel C W^s U: W is (states, states), U (states, inputs) and C (outputs, states)."""

    W: Array
    U: Array
    C: Array

    @staticmethod
    def empty(outputs: int, inputs: int) -> "System":
        """The zero kernel, with no states."""
        return System(np.zeros((0, 0)), np.zeros((0, inputs)), np.zeros((outputs, 0)))

    def transposed(self) -> "System":
        """The system whose taps are the transposes of this one's."""
        return System(self.W.T, self.C.T, self.U.T)

    def padded(self, states: int) -> "System":
        """The same kernel with `states` states; the new ones are idle."""
        used = len(self.W)
        W, U, C = np.zeros((states, states)), np.zeros((states, self.U.shape[1])), np.zeros((len(self.C), states))
        W[:used, :used], U[:used], C[:, :used] = self
        return System(W, U, C)

    def trimmed(self) -> "System":
        """The same kernel without the idle states at the end, which nothing reads. One state is always kept."""
        if self.C[:, -1:].any():
            return self
        used = np.flatnonzero(self.C.any(axis=0) | self.W.any(axis=0)).max(initial=0) + 1
        return System(self.W[:used, :used], self.U[:used], self.C[:, :used])


def impulse_response(W: Array, U: Array, C: Array, lags: int) -> Array:
    """C W^s U for s = 0..lags-1, as (lags, outputs, inputs).

    With s = a B + b and B near sqrt(lags), the kernel is the one matrix product (C W^(aB)) (W^b U). With n states that
    takes O(n^3 log lags) operations, and O(n lags) for each pair of channels.
    """
    outputs, inputs = len(C), U.shape[1]
    bits = (lags - 1).bit_length()
    powers, block = squarings(W, bits), 1 << bits // 2
    near = orbit(U.T, powers.swapaxes(1, 2), block)
    far = orbit(C, powers[bits // 2 :], -(-lags // block))
    product = (far @ near.T).reshape(len(far) // outputs, outputs, block, inputs)
    return product.transpose(0, 2, 1, 3).reshape(-1, outputs, inputs)[:lags]


def squarings(W: Array, count: int) -> Array:
    """W, W^2, W^4, ...: (count, ..., n, n) for a stack W of shape (..., n, n)."""
    powers = np.empty((count, *W.shape))
    powers[:1] = W
    times = _product(W)
    for power, square in pairwise(powers):
        times(power, power, square)
    powers[np.abs(powers) < NEGLIGIBLE] = 0.0
    return powers


def orbit(rows: Array, powers: Array | list[Array], count: int) -> Array:
    """rows @ W^s for s = 0..count-1, one below the other, by doubling. `powers` are the squarings of W."""
    done = rows.shape[-2]
    total = count * done
    stack = np.empty((*rows.shape[:-2], max(total, done), rows.shape[-1]))
    stack[..., :done, :] = rows
    times = _product(rows)
    for power in powers[: max(count - 1, 0).bit_length()]:
        times(stack[..., : min(done, total - done), :], power, stack[..., done : 2 * done, :])
        done *= 2
    return stack[..., :total, :]


def _product(stack: Array) -> Callable[[Array, Array, Array], Array]:
    """A function of (left, right, out). On one small matrix, `dot` takes half the time of `matmul`."""
    return np.ndarray.dot if stack.ndim == 2 else np.matmul
