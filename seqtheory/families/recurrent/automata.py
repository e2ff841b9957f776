"""One recurrent layer that runs an automaton exactly. docs/recurrent.md explains each construction.

`moves[p, g]` is the state after the token g. Each token permutes the states, and a run starts in state 0. A layer holds
the state as one number, `decoder @ h`, and gets a token as a one-hot vector, so each unit has a bias for each token.
"""

import math
from typing import NamedTuple

import numpy as np

from seqtheory.families.recurrent.architectures import GRU, RNN, Recurrent
from seqtheory.numerics.arrays import Array, Arrays

STEEP = 128.0  # Half of it saturates tanh and the sigmoid to the last bit of float64.
OPEN_CELL = math.tanh(1)  # An LSTM's h when its cell is 1.


class Automaton(NamedTuple):
    """In state p, `decoder @ h` is `codes[p]`."""

    layer: Arrays
    decoder: Array
    codes: Array


def automaton(architecture: Recurrent, moves: Array) -> Automaton:
    """The narrowest of the constructions for this cell, for two states or more."""
    if not isinstance(architecture, RNN):
        return _gru(moves) if isinstance(architecture, GRU) else _lstm(moves)
    if architecture.activation == "tanh":
        return _thresholds(moves)
    is_relu, states = architecture.activation == "relu", len(moves)
    found = [_zigzag(moves) if is_relu else _ramps(moves)]
    if np.array_equal(moves, (np.arange(states)[:, None] + moves[0]) % states):
        found.append(_relu_counter(moves) if is_relu else _hardtanh_counter(moves))
    return min(found, key=lambda each: len(each.decoder))


def passing(architecture: Recurrent, width: int) -> Arrays:
    """A layer that repeats such a layer's h."""
    identity, nothing, ones = np.eye(width), np.zeros((width, width)), np.ones(width)
    if isinstance(architecture, RNN):
        return {"W": nothing, "U": identity * (STEEP if architecture.activation == "tanh" else 1), "b": 0 * ones}
    if isinstance(architecture, GRU):
        U, b = np.vstack([nothing, nothing, STEEP * identity]), np.kron([0, -STEEP, 0], ones)
        return {"W": 0 * U, "U": U, "b": b, "b_n": 0 * ones}
    U = np.vstack([2 * STEEP / OPEN_CELL * identity, nothing, nothing, nothing])
    return {"W": 0 * U, "U": U, "b": np.kron([-STEEP, -STEEP, STEEP, STEEP], ones)}


def _plain(slopes: Array, by_token: Array, decoder: Array, states: int) -> Automaton:
    """Unit i is act(slopes[i] p + by_token[i, g]), and the code of a state is its number."""
    layer = {"W": np.outer(slopes, decoder), "U": by_token.astype(float), "b": np.zeros(len(decoder))}
    return Automaton(layer, decoder.astype(float), np.arange(float(states)))


def _sources(moves: Array) -> Array:
    """For each state q but 0, and each token, the one state from which that token leads to q."""
    return np.argsort(moves, axis=0)[1:]


def _power_of_two(least: int) -> int:
    """Dividing by it is exact."""
    return 1 << (least - 1).bit_length()


def _thresholds(moves: Array) -> Automaton:
    """Two signs for each q, which differ only if p is its source."""
    sources, halves = _sources(moves), np.arange(1, len(moves)) / 2
    by_token = STEEP * np.vstack([0.5 - sources, -0.5 - sources])
    return _plain(np.full(len(by_token), STEEP), by_token, np.concatenate([halves, -halves]), len(moves))


def _zigzag(moves: Array) -> Automaton:
    """A line with slopes +-M in turn. The token puts one kink between each two states, so that it meets `moves`."""
    states, slope = len(moves), _power_of_two(len(moves))
    turns = (-1.0) ** np.arange(states)
    kinks = np.arange(states)[:, None] - 0.5 - turns[:, None] * np.diff(moves, axis=0, prepend=0) / (2 * slope)
    kinks[0] = -moves[0] / slope
    decoder = 2 * slope * turns
    decoder[0] = slope
    return _plain(np.ones(states), -kinks, decoder, states)


def _ramps(moves: Array) -> Automaton:
    """Ramps up and down in turn. In state p only ramp p is unsaturated, at a height that the token sets."""
    states, height = len(moves), _power_of_two(len(moves))
    decoder = height * (-1.0) ** np.arange(states)
    of_others = np.sign(np.subtract.outer(np.arange(states), np.arange(states))) @ decoder
    by_token = (moves - of_others[:, None]) / decoder[:, None] - 2 * np.arange(states)[:, None]
    return _plain(np.full(states, 2.0), by_token, decoder, states)


def _relu_counter(moves: Array) -> Automaton:
    """Addition modulo n: the sum, less n times a carry that is the difference of two units."""
    n = len(moves)
    return _plain(np.ones(3), moves[0] - np.array([[0], [n - 1], [n]]), np.array([1, -n, n]), n)


def _hardtanh_counter(moves: Array) -> Automaton:
    """The same, with the sum in one unit's linear range, and the carry as the other's sign."""
    n, scale = len(moves), _power_of_two(2 * len(moves))
    by_token = np.array([(moves[0] - n / 2) / scale, 2 * (moves[0] - n) + 1])
    return _plain(np.array([1 / scale, 2]), by_token, np.array([scale, -n / 2]), n)


def _gru(moves: Array) -> Automaton:
    """Unit q is 1 in state q and otherwise -1: the reset gate tests one side of its source, the candidate the other.

    At rest h is 0, which must read as state 0 too. So the decoder adds up to 0 or, for one unit, state 0 spans -1 to 0.
    """
    decoder = np.arange(1.0, len(moves))
    if len(decoder) > 1:
        decoder[-1] = -decoder[:-1].sum()
    codes = 2 * np.append(0, decoder) - decoder.sum()
    highest = np.append(0, codes[1:])
    sources, reading, ones = _sources(moves), np.tile(decoder, (len(decoder), 1)), np.ones(len(decoder))
    shut = codes.max() + 1  # Makes the candidate negative while the reset gate is shut.
    W = np.vstack([reading, 0 * reading, -reading])
    U = np.vstack([0.5 - codes[sources], 0 * sources, 0.5 + highest[sources] - shut])
    layer = {"W": W, "U": U, "b": np.kron([0, -1, 0], ones), "b_n": shut * ones}
    return Automaton({name: STEEP * array for name, array in layer.items()}, decoder, codes)


def _lstm(moves: Array) -> Automaton:
    """Unit q is on only in state q: the input gate tests one side of its source, and the output gate the other."""
    decoder = np.arange(1, len(moves)) / OPEN_CELL
    sources, reading = _sources(moves), np.tile(decoder, (len(decoder), 1))
    W = np.vstack([reading, 0 * reading, 0 * reading, -reading])
    U = np.vstack([0.5 - sources, 0 * sources, 0 * sources, 0.5 + sources])
    layer = {"W": W, "U": U, "b": np.kron([0, -1, 1, 0], np.ones(len(decoder)))}
    return Automaton({name: STEEP * array for name, array in layer.items()}, decoder, np.arange(float(len(moves))))
