"""Which sizes to fit: the fewest states that reach an error, and the best split of a total."""

import numpy as np

from seqtheory.compression.catalogue import Catalogue
from seqtheory.compression.splitting import best_split, price, priced
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import EPSILON

WITHIN_REACH = 2.0  # A thorough search seldom halves a quick fit's error, so it is not tried on a larger one.
ROUNDS = 3  # Of searching the chosen sizes thoroughly and splitting again.
NEGLIGIBLE = 1e-10  # Of a kernel's norm. No state is spent on a smaller error.


def least_states(catalogue: Catalogue, targets: Array) -> Array:
    """For each channel, a number of states below which no model reaches its target."""
    return (catalogue.lower > targets[:, None]).sum(axis=1)


def fewest_states(catalogue: Catalogue, targets: Array) -> Array:
    """For each channel, the fewest states found to reach its target; where none do, those of the least error."""
    channels, most = catalogue.channels, catalogue.most
    least = least_states(catalogue, targets).clip(max=most)
    failed, reached = least - 1, np.full(len(channels), most + 1)

    def attempt(rows: Array, states: Array, thorough: bool) -> Array:
        catalogue.fit(rows, states, thorough, targets)
        is_reached = catalogue.measured(rows, states) <= targets[rows]
        reached[rows[is_reached]] = states[is_reached]
        return is_reached

    # Quick fits close in on the size. Each guess takes the last fit's ratio of error to bound to hold.
    guesses = least.copy()
    while len(rows := np.flatnonzero(reached - failed > 1)):
        states = guesses[rows].clip(failed[rows] + 1, reached[rows] - 1)
        failed[rows] = np.where(attempt(rows, states, thorough=False), failed[rows], states)
        errors, lower = catalogue.errors[rows, states], catalogue.lower[rows, states]
        guess = (catalogue.lower[rows] * errors[:, None] > (targets[rows] * lower)[:, None]).sum(axis=1)
        is_blind = (lower == 0) | ((errors <= targets[rows]) & (failed[rows] == states))  # Rounding is in the way.
        guesses[rows] = np.where(is_blind, (failed[rows] + reached[rows]) // 2, guess)

    # Thorough searches then take off one state at a time.
    rows = channels
    while len(rows := rows[reached[rows] > np.maximum(least[rows], 1)]):
        errors = catalogue.errors[rows, reached[rows] - 1]
        rows = rows[(errors <= WITHIN_REACH * targets[rows]) | np.isinf(errors)]
        rows = rows[attempt(rows, reached[rows] - 1, thorough=True)]
    return np.where(reached <= most, reached, catalogue.errors.argmin(axis=1))


def split_states(catalogue: Catalogue, total: int) -> Array:
    """The states of each channel that give the least total squared error, among the models that are found.

    Sizes are fitted in ascending order. One is left out if, even at its lower bound, it would not pay for its states at
    the price that the sizes so far set.
    """
    channels, scales = catalogue.channels, _scales(catalogue)
    floors = NEGLIGIBLE * catalogue.errors[:, :1]

    def costs() -> Array:
        return (scales * np.maximum(catalogue.errors, floors)) ** 2

    hopes = (scales * np.maximum(catalogue.lower, floors)) ** 2
    rate = price(hopes[:, : catalogue.most + 1], total)
    # A first split, by the bounds alone, sets a price before any size has been passed over.
    catalogue.fit(channels, priced(hopes[:, : catalogue.most + 1], rate).argmin(axis=1), thorough=False)
    for states in range(1, catalogue.most + 1):
        found = costs()
        rate = max(rate, price(found, total))
        is_promising = hopes[:, states] + rate * (states - 1) < priced(found, rate).min(axis=1)
        is_promising &= found[:, :states].min(axis=1) > hopes[:, states]
        rows = np.flatnonzero(is_promising & np.isinf(found[:, states]))
        catalogue.fit(rows, np.full(len(rows), states), thorough=False)
    split = best_split(costs(), total)
    for _ in range(ROUNDS):
        rows = np.flatnonzero(~catalogue.is_searched[channels, split])
        catalogue.fit(rows, split[rows], thorough=True)
        split = best_split(costs(), total)
    return split


def split_lower_bound(catalogue: Catalogue, total: int) -> float:
    """A bound on the root of the summed squared errors, for every split of `total` states, in the user's units.

    Sizes past the table count as one more column, of zeros.
    """
    costs = np.pad((_scales(catalogue) * catalogue.lower) ** 2, ((0, 0), (0, 1)))
    least = costs[catalogue.channels, best_split(costs, total)].sum()
    rounding = 16 * len(costs) * EPSILON * (least + price(costs, total) * total)
    return float(np.sqrt(max(least - rounding, 0)) * catalogue.bank.units.max())


def _scales(catalogue: Catalogue) -> Array:
    """From each channel's units to the largest, as a column."""
    return (catalogue.bank.units / catalogue.bank.units.max())[:, None]
