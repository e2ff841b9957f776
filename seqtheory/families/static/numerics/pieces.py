"""The affine pieces of a network with one input and one output, found by tracking its breakpoints."""

from typing import NamedTuple

import numpy as np

from seqtheory.families.static.numerics.layers import Layer, forward
from seqtheory.numerics.arrays import Array

EPS = float(np.finfo(np.float64).eps)
MAX_PIECES = 2**23  # measuring so many takes about a gigabyte
MAX_ACTIVATIONS = 2**27  # values of units at breakpoints, after which tracking stops: seconds
BLOCK = 2**18  # such values at a time: 2 MB for each layer


class Pieces(NamedTuple):
    """A function that runs straight from left[i] at edges[i] to right[i] at edges[i + 1]."""

    edges: Array
    left: Array
    right: Array

    def __call__(self, x: Array, piece: Array) -> Array:
        """The line of each given piece, at x."""
        start, left = self.edges[piece], self.left[piece]
        return left + (self.right[piece] - left) * ((x - start) / (self.edges[piece + 1] - start))

    def containing(self, x: Array) -> Array:
        """The index of the piece that holds each point; at an edge, of the one that begins there."""
        return np.searchsorted(self.edges[1:-1], x, side="right")

    def rounding(self) -> float:
        """How much a value may change when it, or a breakpoint, is rounded."""
        steepest = np.max(np.abs(self.right - self.left) / np.maximum(np.diff(self.edges), self._resolution()))
        return float(8 * EPS * (np.abs([self.left, self.right]).max() + steepest * np.abs(self.edges).max()))

    def number(self) -> int:
        """The number of pieces, once those that continue one line, up to rounding, are joined."""
        lengths = np.diff(self.edges)
        wide = lengths > self._resolution()
        lengths, left, right = lengths[wide], self.left[wide], self.right[wide]
        bends = np.abs(np.diff((right - left) / lengths)) * np.minimum(lengths[:-1], lengths[1:])
        return 1 + int(np.count_nonzero(np.maximum(bends, np.abs(left[1:] - right[:-1])) > 4 * self.rounding()))

    def _resolution(self) -> float:
        return float(16 * EPS * np.abs(self.edges).max())


def relu_pieces(layers: list[Layer], low: float, high: float) -> Pieces | None:
    """A ReLU network on [low, high]; None past MAX_PIECES or MAX_ACTIVATIONS.

    Between the knots found so far every unit of the next layer is affine, so it adds a knot just where it changes
    sign. Runs of knots go through the layers depth first, which bounds the memory.
    """
    ends = np.array([low, high])
    pending = [(0, ends, ends[None])]
    runs: list[tuple[Array, Array]] = []
    found = work = 0
    while pending:
        number, knots, h = pending.pop()
        units = len(layers[number].bias)
        if len(knots) > 2 and len(knots) * units > BLOCK:
            half = len(knots) // 2
            pending += [(number, knots[half:], h[:, half:]), (number, knots[: half + 1], h[:, : half + 1])]
            continue
        z = layers[number](h)
        crossings = _crossings(knots, z)
        is_last = number == len(layers) - 2
        work += z.size + (0 if is_last else units * len(crossings.cell))
        found += len(knots) + len(crossings.cell) - 1 if is_last else 0
        if work > MAX_ACTIVATIONS or found > MAX_PIECES:
            return None
        if is_last:
            runs.append(_read_out(knots, z, crossings, layers[-1]))
        else:
            pending.append((number + 1, *_refine(knots, z, crossings)))
    knots, values = (np.concatenate(parts) for parts in zip(*runs, strict=True))
    distinct = np.diff(knots, prepend=-np.inf) > 0
    return Pieces(knots[distinct], values[distinct][:-1], values[distinct][1:])


def threshold_pieces(layers: list[Layer], low: float, high: float) -> Pieces:
    """A threshold network on [low, high]. Only its first layer makes breakpoints, each at -bias / weight."""
    weights, biases = layers[0].matrix @ np.ones(1), layers[0].bias
    switches = np.divide(-biases, weights, out=np.where(biases >= 0, -np.inf, np.inf), where=weights != 0)
    inside = np.flatnonzero((low < switches) & (switches < high))
    inside = inside[np.argsort(switches[inside])]
    edges = np.concatenate([[low], switches[inside], [high]])
    if len(layers) == 2:
        on_at_first = (switches <= low) == (weights >= 0)
        jumps = np.append(layers[1](on_at_first[:, None] * 1.0), (_row(layers[1]) * np.sign(weights))[inside])
        levels = np.cumsum(jumps, dtype=np.longdouble).astype(np.float64)
    else:
        levels = forward(layers, "threshold", (edges[:-1] + edges[1:])[:, None] / 2)[:, 0]
    wide = np.diff(edges) > 0
    return Pieces(np.append(low, edges[1:][wide]), levels[wide], levels[wide])


class _Crossings(NamedTuple):
    """Where a unit changes sign inside a cell between two knots, from left to right."""

    unit: Array
    cell: Array
    position: Array


def _crossings(knots: Array, z: Array) -> _Crossings:
    above, below = z > 0, z < 0
    unit, cell = np.nonzero((above[:, :-1] & below[:, 1:]) | (below[:, :-1] & above[:, 1:]))
    start, end = z[unit, cell], z[unit, cell + 1]
    position = np.minimum(knots[cell] + start / (start - end) * (knots[cell + 1] - knots[cell]), knots[cell + 1])
    order = np.lexsort((position, cell))
    return _Crossings(unit[order], cell[order], position[order])


def _refine(knots: Array, z: Array, crossings: _Crossings) -> tuple[Array, Array]:
    """The knots with the crossings among them, and the layer's activations there."""
    _, cell, position = crossings
    share = (position - knots[cell]) / (knots[cell + 1] - knots[cell])
    between = z[:, cell] + (z[:, cell + 1] - z[:, cell]) * share
    knots, h = np.insert(knots, cell + 1, position), np.insert(z, cell + 1, between, axis=1)
    distinct = np.diff(knots, prepend=-np.inf) > 0
    return knots[distinct], np.maximum(h.compress(distinct, axis=1), 0.0)


def _read_out(knots: Array, z: Array, crossings: _Crossings, output: Layer) -> tuple[Array, Array]:
    """The knots with the last hidden layer's crossings among them, and the output there.

    A crossing only bends the output, by its unit's slope times its weight, so no other unit is evaluated there.
    """
    unit, cell, position = crossings
    row, slopes = _row(output).astype(np.longdouble), np.diff(z, axis=1) / np.diff(knots)
    on = (z[:, :-1] > 0) | ((z[:, :-1] == 0) & (slopes > 0))
    first = np.searchsorted(cell, cell)
    bends = row[unit] * np.abs(slopes[unit, cell])
    slope_before = (row @ (slopes * on))[cell] + _running_sums(bends, first) - bends
    steps = position - np.where(first == np.arange(len(cell)), knots[cell], np.roll(position, 1))
    values = output(np.maximum(z, 0.0))[0]
    between = values[cell] + _running_sums(slope_before * steps, first)
    return np.insert(knots, cell + 1, position), np.insert(values, cell + 1, between)


def _running_sums(terms: Array, first: Array) -> Array:
    """For each i, the sum of terms[first[i]] to terms[i]."""
    sums = np.cumsum(terms)
    return sums - (sums - terms)[first]


def _row(output: Layer) -> Array:
    return output.matrix.T @ np.ones(1)
