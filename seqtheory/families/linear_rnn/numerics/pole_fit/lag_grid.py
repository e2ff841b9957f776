"""Graded grids of lags: a few hundred nodes stand for a smooth tail of any length."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqtheory.families.linear_rnn.numerics.pole_fit.grid import Grid, decay_rates, local_maxima
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.state_space import orbit, squarings

OVERSAMPLING = 4  # Frequencies for each dense lag; by Bernstein's inequality they miss a peak by under 8%.
RADIANS = 32.0  # A smooth tail adds nothing at frequency w from lags past RADIANS / w, five periods on.
FIRST_FAST = int(RADIANS * OVERSAMPLING / (2 * np.pi)) + 1  # From this bin of the FFT on, the dense lags suffice.


@dataclass(frozen=True)
class LagGrid(Grid):
    """A midpoint rule for sums over lags below `stop`: every lag up to `head`, then `density` nodes in each octave.

    `head` and `density` are powers of two, with head >= 4 density. Nodes are in turn even and odd, so that a negative
    pole cannot pass for a positive one.
    """

    head: int
    density: int
    stop: int

    @cached_property
    def dense(self) -> int:
        """The number of leading lags that are all nodes."""
        return self.stop if self.stop <= self.head + self.head // self.density else self.head + 1

    @cached_property
    def _strides(self) -> Array:
        octaves = ((self.stop - 1) // self.head).bit_length() if self.dense < self.stop else 0
        return (self.head // self.density) << np.arange(octaves)

    @cached_property
    def lags(self) -> Array:
        """The nodes, ascending."""
        cells, strides = np.arange(self.density), self._strides[:, None]
        nodes = (strides * (self.density + cells) + strides // 2 + cells % 2).ravel()
        return np.concatenate([np.arange(self.dense), nodes[nodes < self.stop]])

    @cached_property
    def weights(self) -> Array:
        """How many lags each node stands for."""
        counts = np.concatenate([np.ones(self.dense), np.repeat(self._strides, self.density)])[: len(self.lags)]
        counts[-1] += self.stop - counts.sum()
        return counts

    def states(self, W: Array, C: Array) -> Array:
        powers = squarings(W, (self.stop - 1).bit_length())
        states = orbit(C, powers, self.dense).reshape(*C.shape[:-2], -1, *C.shape[-2:])
        return states if self.dense == self.stop else np.concatenate([states, self._sparse(powers, C)], axis=-3)

    def _sparse(self, powers: Array, C: Array) -> Array:
        """C W^s at the graded nodes. All octaves are doubled together, each with the powers of its own stride."""
        octaves, bits = len(self._strides), self.density.bit_length() - 1
        first = self.head.bit_length() - 1 - bits
        steps = [powers[k : k + octaves] for k in range(first - 1, first + bits + 1)]
        states = orbit(C @ steps[0] @ steps[-1], [steps[1] @ powers[0], *steps[2:]], self.density)
        states = states.transpose(*range(1, C.ndim - 1), 0, -2, -1).reshape(*C.shape[:-2], -1, *C.shape[-2:])
        return states[..., : len(self.lags) - self.dense, :, :]

    def gains(self, states: Array) -> Array:
        return self.weights @ np.abs(states).sum(axis=1)

    @cached_property
    def decays(self) -> Array:
        positive = np.exp(-np.minimum(np.outer(self.lags, decay_rates(self.stop)), 200))  # No subnormal squares.
        return np.hstack([positive, (1 - 2 * (self.lags[:, None] % 2)) * positive])

    def oscillations(self, residual: Array, count: int) -> tuple[Array, Array]:
        size, rates = OVERSAMPLING * min(self.head, self.stop), decay_rates(self.dense)
        sizes = np.linalg.norm(np.fft.rfft(residual[: self.dense], size, axis=0), axis=1)
        angles = (1 + local_maxima(sizes[None, 1:-1])[:count]) * 2 * np.pi / size
        phases = np.outer(self.lags, angles)
        waves = np.einsum("pka,kr->kpar", [np.cos(phases), np.sin(phases)], self.decays[:, : len(rates)])
        return np.exp(1j * angles[:, None] - rates), waves

    @cached_property
    def frequencies(self) -> Array:
        """Those of `spectrum`, ascending: an FFT's and, if there are graded nodes, slower ones, four to an octave."""
        even = 2 * np.pi * np.fft.rfftfreq(self._size)
        return even if self.dense == self.stop else np.concatenate([self._slow, even[FIRST_FAST:]])

    @cached_property
    def _size(self) -> int:
        return OVERSAMPLING << (min(self.head, self.stop) - 1).bit_length()

    @cached_property
    def _slow(self) -> Array:
        octaves = len(self._strides) + 6  # Down to under a radian over all the lags, since RADIANS = 2^5.
        return RADIANS / self.head * 2.0 ** -np.arange(0, octaves, 1 / 4)[::-1]

    def spectrum(self, values: Array) -> Array:
        """sum_s values(s) exp(-i w s) along the first axis, on frequencies in [0, pi] that resolve it."""
        if self.dense == self.stop:
            return np.fft.rfft(values, self._size, axis=0)
        tapered = values[: self.head] * _taper(np.arange(self.head) / self.head)[:, None, None]
        high = np.fft.rfft(tapered, self._size, axis=0)[FIRST_FAST:]
        cosines, sines = np.tensordot(self._slow_waves, values, 1)
        return np.concatenate([cosines - 1j * sines, high])

    @cached_property
    def _slow_waves(self) -> Array:
        """The quadrature for frequencies below those of the FFT: (2, frequencies, nodes)."""
        phases = np.outer(self._slow, self.lags)
        return np.stack([np.cos(phases), np.sin(phases)]) * (_taper(phases / RADIANS) * self.weights)


def _taper(x: Array) -> Array:
    """1 up to x = 1/2, and then smoothly down to 0 at x = 1."""
    return np.sin(np.pi * np.clip(x, 0.5, 1.0)) ** 2 * (x < 1)
