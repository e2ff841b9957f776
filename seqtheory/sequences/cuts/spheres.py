"""Spheres of inputs on which a target tells every x from its mirror image, by as much as can be proven.

A continuous state of m numbers takes the same value on two opposite points of a sphere in m + 1 dimensions.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqtheory.core.architecture import State
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import amplitudes, energies
from seqtheory.numerics.right_inverse import RightInverse, improved, pivoted
from seqtheory.sequences.cuts.sections import Layout, Section, Sections, rank_for

# These trade tightness against time, and never bear on validity.
LONGEST_SIDE = 2**15  # of a section that is multiplied by FFT: half of the longest run
DENSE_ROWS, DENSE_COLUMNS = 128, 256  # of a section whose rows are searched, unless the state needs more
FUTURE_SHARES = (2, 4, 16)  # The rows that are chosen seldom need half of the run, and the past can use the rest.
ENERGY_CELLS, AMPLITUDE_CELLS = 256, 128  # of a graded section; a linear programme pays more for each than an SVD


@dataclass(frozen=True, eq=False)
class Sphere:
    """Runs that differ only in their past. For opposite points, the target's futures are at least 2 `value` apart.

    `directions` is (dimensions, cells of the past, inputs). `sizes` gives the norm of each past in a batch, and
    `driven` turns runs whose pasts have the norm 1, and are followed by zeros, into the target's inputs.
    """

    value: float
    layout: Layout
    directions: Array
    sizes: Callable[[Array], Array]
    driven: Callable[[Array], Array] = lambda runs: runs

    def norms(self, points: Array) -> Array:
        """The norms of the pasts that combine the directions by `points` (batch, dimensions)."""
        return self.sizes(self._pasts(points))

    def inputs(self, points: Array) -> Array:
        """The runs (batch, steps, inputs) where the rays through nonzero `points` meet the sphere."""
        pasts = self._pasts(points) / self.norms(points)[:, None, None]
        return self.driven(np.pad(pasts, ((0, 0), (0, self.layout.steps - pasts.shape[1]), (0, 0))))

    def _pasts(self, points: Array) -> Array:
        return np.tensordot(points, self.directions, 1).repeat(np.diff(self.layout.past), axis=1)[:, ::-1]


def energy_spheres(sections: Sections, state: State) -> Iterator[Sphere]:
    """Pasts of energy 1 among the leading right singular vectors, with the value sigma_{m+1}."""
    lags, inputs = len(sections.taps), sections.channels[1]
    spectra = [
        (sections.leading(min(rows, LONGEST_SIDE), min(columns, LONGEST_SIDE), count), count)
        for rows, columns, count in cuts(lags, sections.channels, state, (2,))
    ]
    if state.size is not None and state.size < ENERGY_CELLS * min(sections.channels):
        spectra.append((sections.graded_spectrum(ENERGY_CELLS, min(lags // 2 + 1, LONGEST_SIDE)), state.size + 1))
    for spectrum, count in spectra:
        if spectrum and count <= len(spectrum.values):
            directions = spectrum.directions[:count].reshape(count, -1, inputs)
            yield Sphere(sections.unit * float(spectrum.values[count - 1]), spectrum.layout, directions, energies)


def amplitude_spheres(sections: Sections, state: State, in_a_box: bool) -> Iterator[Sphere]:
    """Pasts of amplitude 1 in the range of a right inverse: on consecutive lags, and on graded cells."""
    lags, (outputs, inputs) = len(sections.taps), sections.channels
    candidates = {}
    for rows, columns, count in cuts(lags, sections.channels, state, FUTURE_SHARES):
        rows = min(rows, -(-max(DENSE_ROWS, 2 * rank_for(count)) // outputs))
        columns = min(columns, -(-max(DENSE_COLUMNS, 2 * rank_for(count)) // inputs))
        if (rows, columns, count) not in candidates and sections.leading(rows, columns, count):
            candidates[rows, columns, count] = sections.dense(rows, columns), count
    if best := best_sphere(list(candidates.values()), in_a_box):
        yield best[1]
    if state.size is None or state.size >= AMPLITUDE_CELLS * min(outputs, inputs):
        return
    section = sections.graded(AMPLITUDE_CELLS, DENSE_ROWS)
    if section and in_a_box:  # The modes' remainder is bounded on steps of length 1, and a corner of the box is longer.
        section = section._replace(slack=section.slack * math.sqrt(inputs))
    if section and (best := best_sphere([(section, state.size + 1)], in_a_box)):
        yield best[1]


def cuts(lags: int, channels: tuple[int, int], state: State, shares: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Rows and columns that span `lags` lags, each with one more than the numbers that the state holds at the cut.

    The future gets one over each of `shares` of the lags, or the part that makes the matrix square. A cache grows
    with the past, so it is cut after every power of two. Shapes whose rank the state could hold are left out.
    """
    outputs, inputs = channels
    futures = {(lags + 1) // share for share in shares} | {(lags + 1) * inputs // (outputs + inputs)}
    pasts = {lags + 1 - max(1, rows) for rows in futures}
    if state.size is None:
        pasts |= {2**power for power in range(lags.bit_length())}
    for columns in sorted(pasts):
        rows, numbers = lags + 1 - columns, state.numbers(columns)
        if numbers is not None and numbers < min(rows * outputs, columns * inputs):
            yield rows, columns, numbers + 1


def best_sphere(candidates: Sequence[tuple[Section, int]], in_a_box: bool) -> tuple[int, Sphere] | None:
    """The index of the most promising section, and a sphere of its given dimension; None if none has that rank.

    In a box, inputs and outputs are measured channel by channel. Otherwise each step has its Euclidean norm.
    """
    starts: dict[int, tuple[Array, RightInverse]] = {}
    for index, (section, count) in enumerate(candidates):
        matrix = _mean_outputs(section, in_a_box)
        left, values, _ = np.linalg.svd(matrix, full_matrices=False)
        if count <= len(values) and values[count - 1] > section.slack:
            starts[index] = matrix, pivoted(matrix, left[:, :count], 1 if in_a_box else section.channels[1])
    if not starts:
        return None
    index = max(starts, key=lambda index: candidates[index][0].unit * starts[index][1].gain)
    section, count = candidates[index]
    inverse = improved(*starts[index], 1 if in_a_box else section.channels[1])
    if inverse.gain <= section.slack:
        return None
    directions = inverse.Z.T.reshape(count, -1, section.channels[1])
    sizes = _largest_entries if in_a_box else amplitudes
    return index, Sphere(section.unit * (inverse.gain - section.slack), section.layout, directions, sizes)


def _mean_outputs(section: Section, in_a_box: bool) -> Array:
    """Rows that no output exceeds: means over a cell, and outside a box along the principal axes of that cell."""
    cells = np.diff(section.layout.future)
    blocks = section.matrix.reshape(len(cells), section.channels[0], -1) / cells[:, None, None]
    if not in_a_box and section.channels[0] > 1:
        blocks = np.linalg.svd(blocks, full_matrices=False)[0].swapaxes(1, 2) @ blocks
    return blocks.reshape(-1, blocks.shape[2])


def _largest_entries(pasts: Array) -> Array:
    return np.abs(pasts).max(axis=(1, 2))
