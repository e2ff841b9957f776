"""Sections of a kernel's Hankel matrix, which maps the inputs before a cut to the outputs after it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seqtheory.core.expansion import HasExpansion
from seqtheory.core.target import MAX_LAGS, KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.hankel import Hankel, Triplets
from seqtheory.numerics.tap_norms import EPSILON, unit_of
from seqtheory.sequences.reach import reach

# Every section gives a valid bound, so these constants only trade its tightness against time and memory.
FIRST_RANK = 24  # Serves the default ladders with one or two factorisations.
MAX_RANK = 1536  # Its factorisation takes about a minute.
BASIS_ENTRIES = 2**23  # Singular vectors take at most 64 MB a side.
READ_LAGS = 2**13  # of a kernel that goes on, unless most of it lies further out
NEGLIGIBLE, BULK = 1e-15, 0.3  # shares of the kernel's norm: a tail that is rounding, and one that must be read
FARTHEST_CELL = 2**44  # Sums of two lags are still exact in float64.
GRADED_ROWS = 1024  # cells x channels, for a dense SVD
SPARE_TERMS = 32  # Added to the length of a sum in a rounding margin, for the operations around it.


class Layout(NamedTuple):
    """Where a section lies in a run. Its columns and rows are cells of steps, given by their edges.

    The past takes the first `past[-1]` steps, and is counted back from its last. The future is counted from `lag`
    steps after that one, so the entry for the steps i and j is the kernel at lag + i + j.
    """

    past: Array
    future: Array
    lag: int

    @property
    def first_output(self) -> int:
        """The step at which the future starts."""
        return int(self.past[-1]) - 1 + self.lag

    @property
    def steps(self) -> int:
        """The length of the run."""
        return self.first_output + int(self.future[-1])


class Section(NamedTuple):
    """The response, summed over each cell of the future, to each cell of the past, in multiples of `unit`.

    Channels vary fastest. `slack` exceeds what rounding can change in a gain of the map, in energy or in amplitude.
    """

    matrix: Array
    layout: Layout
    channels: tuple[int, int]
    unit: float
    slack: float


class Spectrum(NamedTuple):
    """Underestimates of the leading singular values, with their pasts of energy 1: (values, cells x inputs)."""

    values: Array
    directions: Array
    layout: Layout


def consecutive(rows: int, columns: int, lag: int) -> Layout:
    """The layout whose cells are single steps."""
    return Layout(np.arange(columns + 1), np.arange(rows + 1), lag)


def rank_for(count: int) -> int:
    """How many singular triplets to find for the first `count`: a few more, in tiers that budgets share."""
    return FIRST_RANK * 2 ** max(0, math.ceil(math.log2((count + 3) / FIRST_RANK)))


class Sections:
    """The sections of a kernel that start at lag `first` or later and fit in a run of `steps`, which may be None."""

    def __init__(self, target: KernelTarget, first: int, steps: int | None) -> None:
        self.target, self.first, self.steps = target, first, steps
        taps = target.taps(steps or _lags_to_read(target))[first:]
        self.unit = unit_of(taps)
        self.taps = taps / self.unit
        self.channels = taps.shape[1], taps.shape[2]
        self._triplets: dict[tuple[int, int, int], Triplets] = {}
        self._graded_spectra: dict[tuple[int, int], Spectrum] = {}

    def slack(self, rows: int, columns: int) -> float:
        """The rounding of a consecutive section's gains, in multiples of `unit`."""
        return EPSILON * ((rows + columns) * sum(self.channels) + SPARE_TERMS) * float(np.abs(self.taps).sum())

    def hankel(self, rows: int, columns: int) -> tuple[Hankel, Layout]:
        """The section of this shape that starts first, or as much later as puts the largest tap across it."""
        spare = len(self.taps) - (rows + columns - 1)
        start = min(max(self._largest - max(rows, columns) + 1, 0), spare)
        return Hankel(self.taps[start:], rows, columns), consecutive(rows, columns, self.first + start)

    def dense(self, rows: int, columns: int) -> Section:
        """`hankel`, as a matrix."""
        hankel, layout = self.hankel(rows, columns)
        return Section(hankel.dense(), layout, self.channels, self.unit, self.slack(rows, columns))

    def leading(self, rows: int, columns: int, count: int) -> Spectrum | None:
        """The spectrum of a section of at most this shape; None unless `count` values exceed its rounding.

        Lower ranks are tried first, so a spectrum that falls to rounding is left at once, however large `count` is.
        """
        rank = FIRST_RANK
        while rank_for(count) <= MAX_RANK:
            longest = max(1, BASIS_ENTRIES // (rank * max(self.channels)))
            shape = min(rows, longest), min(columns, longest)
            (hankel, layout), slack = self.hankel(*shape), self.slack(*shape)
            if count > min(hankel.shape):
                break
            if (*shape, rank) not in self._triplets:
                self._triplets[*shape, rank] = hankel.svd(rank)
            triplets = self._triplets[*shape, rank]
            if triplets.values[min(count, rank) - 1] <= slack:
                break
            if rank >= rank_for(count):
                return Spectrum(triplets.values - slack, triplets.right.T, layout)
            rank *= 2
        return None

    def graded(self, cells: int, shortest: int) -> Section | None:
        """A section on cells that grow with the lag, in closed form from the kernel's modes.

        None if the kernel has none, or if a consecutive section of side `shortest` holds as much.
        """
        if not isinstance(self.target, HasExpansion):
            return None
        side = (self.steps - self.first + 1) // 2 if self.steps else self._farthest_side
        if side <= shortest:
            return None
        expansion = self.target.expansion(self.first, self.first + 2.0 * side)
        if expansion is None or not len(expansion.modes.rates) or not expansion.modes.rates.real.min() > 0:
            return None
        edges = _graded_edges(side, max(2, min(cells, GRADED_ROWS // max(self.channels))))
        rates, residues = expansion.modes.rates, expansion.modes.residues / self.unit
        sums = np.exp(-np.outer(rates, edges[:-1])) * np.expm1(-np.outer(rates, np.diff(edges)))
        sums /= np.expm1(-rates)[:, None]
        blocks = np.einsum("ka,koi,kb->aobi", sums, residues, sums, optimize=True).real
        # The rounding of a rate grows with the lag, as far as its mode lives.
        drift = 1 + np.abs(rates) * np.minimum(1 / rates.real, 2.0 * side)
        masses = np.abs(residues).sum(axis=(1, 2)) * np.expm1(-2.0 * side * rates.real) / np.expm1(-rates.real)
        rounding = EPSILON * (len(rates) + len(edges) * sum(self.channels) + SPARE_TERMS) * float(masses @ drift)
        matrix = blocks.reshape(len(blocks) * self.channels[0], -1)
        slack = rounding + expansion.l1 / self.unit
        return Section(matrix, Layout(edges, edges, self.first), self.channels, self.unit, slack)

    def graded_spectrum(self, cells: int, shortest: int) -> Spectrum | None:
        """The spectrum of `graded`, for inputs that are constant on each cell and the outputs' means over each."""
        if (cells, shortest) not in self._graded_spectra and (section := self.graded(cells, shortest)):
            of_rows, of_columns = (np.sqrt(np.diff(section.layout.past)).repeat(count) for count in self.channels)
            _, values, right = np.linalg.svd(section.matrix / np.outer(of_rows, of_columns), full_matrices=False)
            self._graded_spectra[cells, shortest] = Spectrum(values - section.slack, right / of_columns, section.layout)
        return self._graded_spectra.get((cells, shortest))

    @cached_property
    def _farthest_side(self) -> int:
        return reach(self.target, NEGLIGIBLE, 1, 1, FARTHEST_CELL)

    @cached_property
    def _largest(self) -> int:
        return int(np.einsum("soi,soi->s", self.taps, self.taps).argmax())


def _lags_to_read(target: KernelTarget) -> int:
    """Twice the lags that hold the kernel: all of it where that is cheap, and else its bulk."""
    most = MAX_LAGS // math.prod(target.signature.channels) // 2
    whole, bulk = reach(target, NEGLIGIBLE, 2, 16, min(READ_LAGS // 2, most)), reach(target, BULK, 2, 16, most)
    return 2 * max(whole, bulk)


def _graded_edges(side: int, cells: int) -> Array:
    """At most `cells` + 1 edges from 0 to `side`, evenly spaced in log(lag + offset), and at least one lag apart."""
    offset = cells / math.log1p(side)  # makes the first cells about one lag long
    return np.unique(np.round(np.geomspace(offset, side + offset, cells + 1) - offset).clip(0, side).astype(np.int64))
