"""The best split of a total number of states over the channels, for any table of costs, convex or not."""

import numpy as np

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import EPSILON


def price(costs: Array, total: int) -> float:
    """The least price of a state at which the channels, each minimising cost + price x states, take `total` or fewer.

    `costs[c, m]` is that of channel c with m states, or infinite where there is no such model; costs[:, 0] is finite.
    """
    # Positive floats are ordered as their bits are, so this bisection spans all magnitudes.
    low, high = -1, int(np.float64(2 * costs[:, 0].max()).view(np.int64))
    while high - low > 1:
        middle = (low + high) // 2
        if priced(costs, np.int64(middle).view(float)).argmin(axis=1).sum() > total:
            low = middle
        else:
            high = middle
    return float(np.int64(high).view(float))


def priced(costs: Array, price: float) -> Array:
    """cost + price x states."""
    return costs + price * np.arange(costs.shape[1])


def best_split(costs: Array, total: int) -> Array:
    """The states of each channel, `total` or fewer in all, with the least sum of costs.

    A split costs the Lagrangian bound, plus each choice's excess over its channel's cheapest at the price, plus the
    price of the states left over. So no choice of the best split has more excess than a known split has in all. Dynamic
    programming is exact on the few choices that remain.
    """
    rate = price(costs, total)
    values = priced(costs, rate)
    cheapest = values.min(axis=1, keepdims=True)
    excess, known = values - cheapest, _filled(costs, values.argmin(axis=1), total)
    gap = excess[np.arange(len(known)), known].sum() + rate * (total - known.sum())
    remain = excess <= gap + 8 * EPSILON * (gap + cheapest)
    split = remain.argmax(axis=1)
    spare, undecided = total - split.sum(), np.flatnonzero(remain.sum(axis=1) > 1)
    least, choices = np.zeros(1), []  # least[k] is the cost so far with k states more than the fewest.
    for channel in undecided:
        extras = np.flatnonzero(remain[channel]) - split[channel]
        table = np.full((len(extras), len(least) + extras[-1]), np.inf)
        for row, extra in zip(table, extras, strict=True):
            row[extra : extra + len(least)] = least + costs[channel, split[channel] + extra]
        table = table[:, : spare + 1]
        least = table.min(axis=0)
        choices.append(extras.astype(np.int16)[table.argmin(axis=0)])
    taken = int(least.argmin())
    for channel, choice in zip(undecided[::-1], choices[::-1], strict=True):
        split[channel] += choice[taken]
        taken -= int(choice[taken])
    return split


def _filled(costs: Array, split: Array, total: int) -> Array:
    """The split, with the states that it leaves over spent greedily."""
    while True:
        savings = costs[np.arange(len(split)), split, None] - costs
        savings[np.arange(costs.shape[1]) > split[:, None] + (total - split.sum())] = 0
        channel, states = np.unravel_index(savings.argmax(), savings.shape)
        if savings[channel, states] <= 0:
            return split
        split[channel] = states
