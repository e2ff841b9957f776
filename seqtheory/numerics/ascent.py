"""Search bounded input sequences for the largest value of a function that is known only through its values."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator as Random

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import unit_of

Score = Callable[[Array], Array]
"""Inputs (runs, time, channels) to values (runs,)."""

PROBE = 1e-5  # of the radius, for finite differences: about the cube root of float64's epsilon
STRIDES = 2.0 ** np.array([40, 9, 6, 4, 3, 2, 1, 0, -1, -2, -3, -4, -6, -8])  # in radii; the first reaches a corner
ACTIVE, EXPLORED = 48, 16  # entries probed in a round, the weightiest and random ones; more would leave fewer rounds
PROGRESS = 1e-6  # a round that gains a smaller share has stalled
OBLIQUE_STARTS, ALTERNATIONS = 8, 30  # rules of thumb; too few cost only tightness


class Peak(NamedTuple):
    """An input (time, channels), and its score."""

    x: Array
    value: float


class Box(NamedTuple):
    """Each channel within `radius` of `centre`."""

    centre: float
    radius: float

    def nearest(self, x: Array) -> Array:
        """The projection of each step."""
        return np.clip(x, self.centre - self.radius, self.centre + self.radius)

    def farthest(self, direction: Array) -> Array:
        """At each step, the point that reaches farthest along `direction`; the centre where that is 0."""
        return self.centre + self.radius * np.sign(direction)


class UnitBall:
    """|x(t)| <= 1 in the Euclidean norm."""

    centre = 0.0
    radius = 1.0

    def nearest(self, x: Array) -> Array:
        return x / np.maximum(lengths(x), 1.0)[..., None]

    def farthest(self, direction: Array) -> Array:
        size = lengths(direction)[..., None]
        return direction / np.where(size > 0, size, 1.0)


Region = Box | UnitBall
"""The values allowed at each step."""


def lengths(vectors: Array) -> Array:
    """Euclidean norms along the last axis, free of overflow."""
    if vectors.shape[-1] == 1:
        return np.abs(vectors[..., 0], dtype=float)
    return np.hypot.reduce(vectors, axis=-1, initial=0.0)


def energies(x: Array) -> Array:
    """The root of the energy of each sequence (..., time, channels), free of overflow."""
    return lengths(x.reshape(*x.shape[:-2], -1))


def amplitudes(x: Array) -> Array:
    """The largest Euclidean norm of any step of each sequence (..., time, channels)."""
    return lengths(x).max(axis=-1)


def aligned(taps: Array, region: Region) -> Array:
    """An input (time, inputs), oldest step first, that drives the last output of a kernel as far as can be found.

    With one output it is the maximiser. With several, the output direction and the input are improved in turn, from
    each axis and from a few fixed oblique directions.
    """
    by_output = np.ascontiguousarray(taps[::-1].swapaxes(0, 1)) / unit_of(taps)
    outputs = np.eye(len(by_output))
    if len(outputs) > 1:
        outputs = np.concatenate([outputs, np.random.default_rng(0).standard_normal((OBLIQUE_STARTS, len(outputs)))])
    for _ in range(1 if len(outputs) == 1 else ALTERNATIONS):
        x = region.farthest(np.tensordot(outputs, by_output, 1))
        outputs = np.tensordot((x - region.centre) / region.radius, by_output, ((1, 2), (1, 2)))
        best = lengths(outputs).argmax()
        outputs = UnitBall().farthest(outputs)
    return x[best]


def ascend(
    score: Score, region: Region, starts: Sequence[Peak], weight: Array, runs: int, rng: Random, epsilon: float
) -> Peak:
    """Climb from each of `starts` with about `runs` evaluations each; the best input met.

    The climbs advance side by side, so that one call of `score` serves them all. It rounds at `epsilon`.
    """
    probe = max(PROBE, epsilon ** (1 / 3))
    climbs = [_climb(region, start, weight, runs, rng, probe) for start in starts]
    asked, peaks = {climb: next(climb) for climb in climbs}, []
    while asked:
        ends = np.cumsum([len(inputs) for inputs in asked.values()])
        answers = np.split(score(np.concatenate(list(asked.values()))), ends[:-1])
        for climb, answer in zip(list(asked), answers, strict=True):
            try:
                asked[climb] = climb.send(answer)
            except StopIteration as finished:
                del asked[climb]
                peaks.append(finished.value)
    return max(peaks, key=lambda peak: peak.value)


def _climb(
    region: Region, start: Peak, weight: Array, runs: int, rng: Random, probe: float
) -> Generator[Array, Array, Peak]:
    """Yields the inputs whose scores it needs next, and is sent those.

    Rounds alternate between a projected gradient step, by finite differences, and mirroring entries about the centre,
    which leaves local maxima on the faces. Each probes the entries that mattered most so far, starting from the guess
    `weight` (time, channels), and a few others at random. Where it probes them all, a failed round need not be retried.
    """
    x, value = start
    weight, stalled, mirror = weight.ravel().copy(), 0, False
    for turn in range(max(2, runs // (ACTIVE + EXPLORED + len(STRIDES)))):
        ranked = np.argsort(-weight, kind="stable")
        entries = np.concatenate([ranked[:ACTIVE], rng.permutation(ranked[ACTIVE:])[:EXPLORED]])
        offsets = x.ravel()[entries] - region.centre
        mirror = not mirror if stalled else turn % 4 == 1
        moves = -2 * offsets if mirror else -probe * region.radius * np.where(offsets < 0, -1.0, 1.0)
        gains = (yield _moved(x, entries, np.diag(moves))) - value
        if mirror:
            shifts = _best_mirrors(gains, moves)
        else:
            shifts = _gradient_steps(gains / moves, offsets, region)
            is_inside = np.abs(offsets) < region.radius
            weight[entries] = np.abs(gains) / probe * is_inside + np.maximum(gains, 0) / probe
        trials = region.nearest(_moved(x, entries, shifts))
        values = yield trials
        stalled = 0 if values.max() > value * (1 + PROGRESS) else stalled + 1
        if values.max() > value:
            x, value = trials[values.argmax()], values.max()
        if stalled == (2 if len(entries) == x.size else 4) or value == np.inf:
            break
    return Peak(x, value)


def _moved(x: Array, entries: Array, shifts: Array) -> Array:
    """One copy of x for each row of `shifts`, added to the given flat entries."""
    copies = np.tile(x.ravel(), (len(shifts), 1))
    copies[:, entries] += shifts
    return copies.reshape(-1, *x.shape)


def _gradient_steps(slopes: Array, offsets: Array, region: Region) -> Array:
    blocked = (np.abs(offsets) >= region.radius) & (np.sign(slopes) == np.sign(offsets))
    free = np.where(blocked, 0.0, slopes)
    return np.outer(STRIDES * region.radius, free / unit_of(free))


def _best_mirrors(gains: Array, moves: Array) -> Array:
    """The 1, 2, 4, ... most helpful of the moves, taken together."""
    rank = np.argsort(np.argsort(-gains))
    counts = 2 ** np.arange((ACTIVE + EXPLORED).bit_length())
    return moves * (rank < counts[:, None]) * ((gains > 0) | (rank < 2))
