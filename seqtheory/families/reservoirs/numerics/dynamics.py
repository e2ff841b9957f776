"""Reservoir state maps, and their runs over sequences of any length in bounded memory.

Inputs are (batch, time, inputs), a state is (batch, units), and a run of states is (batch, time, units).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seqtheory.families.reservoirs.numerics.contraction import nilpotent_depth, operator_norm, scaled_contraction
from seqtheory.families.reservoirs.numerics.features import chebyshev_terms, squashed, terms
from seqtheory.families.reservoirs.numerics.packing import LANES, Matrix, pack
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import lengths
from seqtheory.numerics.blocks import slices
from seqtheory.numerics.threads import pool_size

GROUP = 2 * LANES  # Sequences that run together: the work of two threads.
BLOCK_ROWS, BLOCK_VALUES = 2**15, 2**24  # A block of states is long enough for BLAS, and takes at most 128 MB.
SHORTEST_PIECE, FEWEST_PIECES = 128, 4  # With less, running the beginnings twice costs more than the lanes save.
MERGED = 2.0**-48  # Sixteen roundings, relative to the largest state.
STRIDE = 16  # Steps between comparisons of two runs, each of which costs a return to Python.
_WORTH_A_THREAD = 2**20  # Multiplications in a lane that outweigh starting a pool.


class Proof(NamedTuple):
    """Why two runs meet: their distance shrinks like constant * rate^t, or is zero after `depth` steps."""

    source: str
    rate: float = 0.0
    constant: float = 1.0
    depth: int | None = None


class Dynamics(ABC):
    """A state map h(t) = F(h(t-1), x(t))."""

    @property
    @abstractmethod
    def units(self) -> int:
        """The number of states."""

    @property
    @abstractmethod
    def _matrix(self) -> Matrix: ...

    @abstractmethod
    def _scan(self, x: Array, h: Array, out: Array, first: int) -> None:
        """`_advance`, for at most LANES sequences."""

    @abstractmethod
    def proof(self, low: float, high: float) -> Proof | None:
        """A proof of the echo state property for inputs with entries in [low, high], if one is found."""

    def run(self, x: Array, h: Array) -> Array:
        """The states that follow h, all at once."""
        batch, time, _ = x.shape
        lanes = GROUP if batch * time >= 2 * GROUP * SHORTEST_PIECE else LANES
        pieces = min(lanes // batch, time // SHORTEST_PIECE)
        if pieces >= FEWEST_PIECES:
            return self._run_in_pieces(x, h, pieces)
        out = np.empty((batch, time, self.units))
        self._advance(x, h, out, 0)
        return out

    def blocks(self, x: Array, h: Array) -> Iterator[tuple[tuple[slice, slice], Array]]:
        """The states that follow h, a bounded block at a time, each with its place in x. One h may serve the batch."""
        rows, h = min(BLOCK_ROWS, BLOCK_VALUES // self.units), np.broadcast_to(h, (len(x), self.units))
        for group in slices(len(x), GROUP):
            state = h[group]
            for span in slices(x.shape[1], rows // len(state)):
                states = self.run(x[group, span], state)
                state = states[:, -1].copy()
                yield (group, span), states

    def after(self, x: Array, h: Array) -> Array:
        """The state that x leads to from h."""
        final = np.array(np.broadcast_to(h, (len(x), self.units)))
        for (group, _), states in self.blocks(x, h):
            final[group] = states[:, -1]
        return final

    def _advance(self, x: Array, h: Array, out: Array, first: int) -> None:
        """Write the states that follow h to out[:, first:]. A dense product is left to BLAS's own threads."""

        def work(lanes: slice) -> None:
            self._scan(np.array(x[lanes], float, order="C"), np.array(h[lanes], float, order="C"), out[lanes], first)

        groups = list(slices(len(x), LANES))
        threads = pool_size(len(groups))
        if threads > 1 and x.shape[1] * self._matrix.values.size >= _WORTH_A_THREAD:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(work, groups))
        else:
            list(map(work, groups))

    def _run_in_pieces(self, x: Array, h: Array, pieces: int) -> Array:
        """Run the pieces of each sequence side by side, from a wrong state, and then mend their beginnings.

        Each piece runs again from the end of the one before, until it meets its last run. Every attempt makes one more
        piece right; if a few do not suffice, the reservoir forgets too slowly, and the rest runs in order.
        """
        batch, time, inputs = x.shape
        steps = -(-time // pieces)
        lanes = np.pad(x, ((0, 0), (0, pieces * steps - time), (0, 0)), "edge").reshape(-1, steps, inputs)
        out = np.empty((batch * pieces, steps, self.units))
        self._advance(lanes, np.repeat(h, pieces, axis=0), out, 0)
        whole, attempts = out.reshape(batch, -1, self.units), min(1 + pieces // 4, 4)
        if not any(self._mend(lanes, h, out) for _ in range(attempts)):
            right = (attempts + 1) * steps
            self._advance(x[:, right:], whole[:, right - 1], whole, right)
        return whole[:, :time]

    def _mend(self, x: Array, start: Array, out: Array) -> bool:
        h = np.roll(out[:, -1], 1, axis=0)
        h[:: len(x) // len(start)] = start
        for span in slices(x.shape[1], STRIDE):
            before = out[:, span.stop - 1].copy()
            self._advance(x[:, span], h, out, span.start)
            h = out[:, span.stop - 1]
            if have_met(h, before):
                return True
        return False


@dataclass(frozen=True, eq=False)
class Leaky(Dynamics):
    """h(t) = (1 - leak) h(t-1) + leak f(W h(t-1) + U x(t) + b), where f is tanh if `saturate`, else the identity."""

    W: Array
    U: Array
    b: Array
    leak: float = 1.0
    saturate: bool = True

    @property
    def units(self) -> int:
        return len(self.W)

    @cached_property
    def _matrix(self) -> Matrix:
        return pack(np.column_stack([self.W, self.U, self.b]))

    def _scan(self, x: Array, h: Array, out: Array, first: int) -> None:
        from seqtheory.families.reservoirs.numerics import scan  # Numba

        scan.leaky(self._matrix, self.leak, self.saturate, x, h, out, first)

    def proof(self, low: float, high: float) -> Proof | None:
        """V3: f is 1-Lipschitz, so the map contracts by 1 - leak + leak ||D W D^-1|| in the norm |D h|."""
        if self.leak == 1 and (depth := nilpotent_depth(self.W)):
            return Proof("nilpotent", depth=depth)
        found = scaled_contraction(self.W)
        if found is None or (rate := 1 - self.leak + self.leak * found[0]) >= 1:
            return None
        return Proof("V3", rate, found[1])


@dataclass(frozen=True, eq=False)
class Affine(Dynamics):
    """h(t) = sum_k m_k(u) (P_k h(t-1) + Q_k), for the monomials m_k up to `degree` in u = gain (x(t) - centre).

    If `squash` is not 0, u is tanh of `squash` times that.
    """

    P: Array
    Q: Array
    centre: Array
    gain: Array
    degree: int
    squash: float = 0.0

    @property
    def units(self) -> int:
        return self.Q.shape[1]

    @cached_property
    def _matrix(self) -> Matrix:
        return pack(np.column_stack([self.P.reshape(self.Q.size, -1), self.Q.ravel()]))

    def _terms(self, u: Array) -> Array:
        return terms(squashed(u, self.squash), self.degree)

    def _scan(self, x: Array, h: Array, out: Array, first: int) -> None:
        from seqtheory.families.reservoirs.numerics import scan  # Numba

        scan.affine(self._matrix, self._terms(self.gain * (x - self.centre)), h, out, first)

    def _largest(self, low: float, high: float) -> Array:
        return np.abs(self.gain) * np.maximum(np.abs(low - self.centre), np.abs(high - self.centre))

    def reach(self, low: float, high: float) -> Array:
        """A bound on the size of each term, for inputs in [low, high]."""
        return self._terms(self._largest(low, high))

    def constants(self, low: float, high: float) -> tuple[float, float]:
        """V4's M_p and M_q for inputs in [low, high]: sums of the coefficients' norms, never maxima over a grid."""
        with np.errstate(over="ignore", invalid="ignore"):
            reach = self.reach(low, high)
        if not np.isfinite(reach).all():
            return math.inf, math.inf
        return float(reach @ [operator_norm(p) for p in self.P]), float(reach @ lengths(self.Q))

    def proof(self, low: float, high: float) -> Proof | None:
        """V4: the map contracts by M_p."""
        if depth := nilpotent_depth(np.abs(self.P).sum(axis=0)):
            return Proof("nilpotent", depth=depth)
        rate, _ = self.constants(low, high)
        return Proof("V4", rate) if rate < 1 else None


@dataclass(frozen=True, eq=False)
class ChebyshevAffine(Affine):
    """The same in Chebyshev's polynomials."""

    def _terms(self, u: Array) -> Array:
        return chebyshev_terms(squashed(u, self.squash), self.degree)

    def reach(self, low: float, high: float) -> Array:
        """|T_k| is at most 1 on [-1, 1], and grows with |u| outside."""
        return chebyshev_terms(np.maximum(squashed(self._largest(low, high), self.squash), 1.0), self.degree)


def have_met(h: Array, other: Array) -> bool:
    """Whether two states (batch, units) differ by rounding alone, in every sequence."""
    with np.errstate(invalid="ignore"):
        return bool((np.abs(h - other).max(axis=1) <= MERGED * np.abs(h).max(axis=1)).all())
