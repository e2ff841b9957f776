"""A Frobenius bound from overlapping blocks, weighted so that no part of the error counts twice.

At each cut t, the block is the rows from t on, of the columns that earlier cuts have left and the new ones. Its tail
does not need the leading singular directions in full: it stays the same if they are cut down to a level just above it.
So of a direction with the squared singular value w, the cut uses min(w, level), and leaves the rest to the next.
docs/mixers.md has the proof. Any cuts and levels give a bound; the search for good ones never bears on validity.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from seqtheory.families.mixers.numerics.blocks import svd_rounding, tails
from seqtheory.numerics.arrays import Array

CUTS_PER_WIDTH = 2  # In every n steps. On attention heads, four gain 2% of the bound and take half as long again.
MOST_CUTS = 1024  # The search keeps a block for each.
STEP, MOMENTUM = 0.7, 0.3  # Of the ascent on the levels' logarithms; tuned on twelve attention heads.
LEAST_ENERGY = 1e-40  # Far below the squared rounding of entries of order 1. It keeps logarithms finite.

Decomposition = Callable[[Array], tuple[Array, Array]]


class Cut(NamedTuple):
    """A block, in the coordinates of its right singular vectors. Each array begins with the axis of the heads."""

    block: Array
    vectors: Array
    energies: Array
    """The squared singular values, falling."""
    level: Array
    left: Array
    """The factor with which each of the leading directions passes on to the next cut."""

    @property
    def used(self) -> Array:
        return np.minimum(self.energies, self.level)

    @property
    def carried(self) -> Array:
        return self.block[..., : self.left.shape[1]] * self.left[:, None]


def certified(A: Array, states: int, levels: Array) -> Array:
    """The bound that the levels (heads, cuts) prove, for every n < steps. It is tight near n = `states`."""
    total, slack = np.zeros(A.shape[:2]), np.zeros(len(A))
    for cut in _cuts(A, states, levels, _by_svd):
        total += tails(cut.used, A.shape[1])
        slack += svd_rounding(cut.block)
    return np.maximum(np.sqrt(total) - slack[:, None], 0)


def best_levels(A: Array, states: int, rounds: int) -> Array:
    """Levels for `certified`: sigma_{n+1}^2 at each cut, and then so many rounds of gradient ascent."""
    cuts = list(_cuts(A, states, None, _by_gram))
    if not cuts:
        return np.zeros((len(A), 0))
    levels = np.hstack([cut.level for cut in cuts])
    best, highest, velocity = levels.copy(), _value(cuts, states), np.zeros_like(levels)
    for done in range(rounds):
        # A slope counts states, and its noise grows with their root.
        velocity = MOMENTUM * velocity + np.clip(_slopes(cuts, states) / np.sqrt(states), -1, 1)
        levels = np.maximum(levels * np.exp(STEP * (1 - done / (rounds + 1)) * velocity), LEAST_ENERGY)
        cuts.clear()  # Before the next are made, since they fill most of the memory.
        cuts.extend(_cuts(A, states, levels, _by_gram))
        value = _value(cuts, states)
        best[value > highest] = levels[value > highest]
        highest = np.maximum(highest, value)
    return best


def passed_on(A: Array, states: int, levels: Array) -> dict[int, Array]:
    """By cut t, the columns (heads, steps - t, few) that it leaves: the part of A[t:, :t] that is worth a state."""
    cuts = _cuts(A, states, levels, _by_gram)
    return {t: cut.carried for t, cut in zip(positions(A.shape[1], states), cuts, strict=True)}


def positions(steps: int, states: int) -> range:
    """The cuts, among those that have more than n steps on either side."""
    spacing = max(1, states // CUTS_PER_WIDTH, -(-steps // MOST_CUTS))
    return range(steps - states - 1, states, -spacing)[::-1]


def _cuts(A: Array, states: int, levels: Array | None, decompose: Decomposition) -> Iterator[Cut]:
    """The blocks in turn. Without `levels`, each takes its own sigma_{n+1}^2."""
    carried, previous = A[..., :0], 0
    for index, t in enumerate(positions(A.shape[1], states)):
        block = np.concatenate([carried[:, t - previous :], A[:, t:, previous:t]], axis=2)
        energies, vectors = decompose(block)
        level = energies[:, states, None] if levels is None else levels[:, index, None]
        above = np.count_nonzero(energies > level, axis=1).max()
        leading = energies[:, : min(max(above, states), 2 * states + 2)]  # To pass on fewer only weakens the bound.
        left = np.sqrt(1 - level / np.maximum(leading, level))
        cut = Cut(block @ vectors, vectors, energies, level, left)
        yield cut
        carried, previous = cut.carried, t


def _by_svd(block: Array) -> tuple[Array, Array]:
    _, values, vectors = np.linalg.svd(np.linalg.qr(block, mode="r"), full_matrices=False)
    return values**2, vectors.mT


def _by_gram(block: Array) -> tuple[Array, Array]:
    """Quicker than an SVD, but blind below 1e-8 of the largest singular value."""
    energies, vectors = np.linalg.eigh(block.mT @ block)
    return np.maximum(energies[:, ::-1], LEAST_ENERGY), vectors[..., ::-1].copy()


def _value(cuts: list[Cut], states: int) -> Array:
    return np.sum([cut.used[:, states:].sum(axis=1) for cut in cuts], axis=0)


def _slopes(cuts: list[Cut], states: int) -> Array:
    """The derivatives by the levels of the sum of sum_j min(w_j, level) - n level, by backpropagation.

    That sum is at most the squared bound, and equals it where no level is above its sigma_n^2. Unlike the bound, it
    falls when a level is too high.
    """
    slopes, later = [], cuts[-1].block[:, :0]  # `later` is the derivative by the next block.
    for block, vectors, energies, level, left in reversed(cuts):
        count, gone = left.shape[1], block.shape[1] - later.shape[1]
        later, diagonal = later[..., :count], np.arange(energies.shape[1])
        products = np.zeros_like(vectors)
        products[..., :count] = block[:, gone:].mT @ later

        factors = np.zeros_like(energies)
        factors[:, :count] = left
        by_level = _ratio(-0.5 / energies, factors)
        above = np.count_nonzero(energies > level, axis=1)
        slopes.append(above - states + np.vecdot(products[:, diagonal, diagonal], by_level))

        # The factors are a function of the Gram matrix, whose derivative is made of divided differences.
        differences = _ratio(factors[:, :, None] - factors[:, None], energies[:, :, None] - energies[:, None])
        differences[:, diagonal, diagonal] = -by_level * level / energies
        by_gram = differences * (products + products.mT)
        by_gram[:, diagonal, diagonal] += 2 * (energies <= level)
        by_block = block @ by_gram
        by_block[:, gone:, :count] += later * left[:, None]
        later = by_block @ vectors.mT
    return np.stack(slopes[::-1], axis=1)


def _ratio(numerator: Array, denominator: Array) -> Array:
    """The quotient, and 0 where there is none."""
    return np.divide(numerator, denominator, out=np.zeros_like(denominator), where=denominator != 0)
