"""What a state of so many bits must get wrong."""

import math

import scipy

ROUNDING = 1e-12  # Of the entropy: far above what a few logarithms and the search for a root can get wrong.


def fano(answers: int, symbols: int, missing: float) -> float:
    """The least mean error rate of `answers` guesses, each among `symbols`, that lack `missing` bits of information.

    It is the root e in [0, 1 - 1/symbols] of answers (h2(e) + e log2(symbols - 1)) = missing, rounded down.
    """
    if symbols < 2:
        return 0.0
    most = math.log2(symbols)
    each = min(missing / answers, most) - ROUNDING * most
    if each <= 0:
        return 0.0

    def excess(rate: float) -> float:
        entropy = scipy.special.entr(rate) - scipy.special.xlog1py(1 - rate, -rate)
        return float(entropy / math.log(2) + rate * math.log2(symbols - 1) - each)

    return float(scipy.optimize.brentq(excess, 0, 1 - 1 / symbols, xtol=1e-300))


def cell_bits(hyperplanes: int, dimension: int) -> float:
    """log2 of the most cells that hyperplanes cut a space into: the sum of C(hyperplanes, i) for i <= dimension."""
    if dimension >= hyperplanes:
        return float(hyperplanes)
    cells = term = 1
    for i in range(dimension):
        term = term * (hyperplanes - i) // (i + 1)
        cells += term
    return math.log2(cells)
