"""Sums of decaying exponentials, and their norms over all lags, however slowly they decay."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import EPSILON, Interval, spectral_norms, tap_norm

DEAD = 45.0  # After this many time constants a mode has shrunk by 3e-20.
_SHARP = 100  # A mode that turns by more radians in a time constant loses digits unless its angle is subtracted first.
_TERMS = 20  # A mode turns by at most a radian from a panel's centre, and 1 / 20! is below rounding.
_L1_ACCURACY = 1e-7  # A tenth of the width up to which a norm's enclosure is called exact.
_MAX_PANELS, _MAX_CELLS = 2**12, 2**18  # They cap time and memory. Past them the enclosure widens, and stays valid.


class Modes(NamedTuple):
    """The kernel Re sum_k residues[k] exp(-rates[k] s) for s >= 0.

    `rates` (modes,) have positive real parts, and imaginary parts in [-pi, pi]; `residues` is (modes, outputs, inputs).
    Complex modes come in conjugate pairs. Rates, unlike poles, keep their digits as a pole approaches 1.
    """

    rates: Array
    residues: Array

    def at(self, lags: Array) -> Array:
        """The kernel at the given lags: (len(lags), outputs, inputs)."""
        blocks = np.array_split(lags, 1 + len(lags) * len(self.rates) // 2**20)  # Each takes 16 MB at most.
        return np.concatenate([np.tensordot(np.exp(-np.outer(b, self.rates)), self.residues, 1).real for b in blocks])

    def after(self, lag: float) -> "Modes":
        """The kernel s -> self(s + lag), without the modes that have underflowed."""
        residues = self.residues * np.exp(-self.rates * lag)[:, None, None]
        alive = residues.any(axis=(1, 2))
        return Modes(self.rates[alive], residues[alive])

    def negated(self) -> "Modes":
        """The kernel times -1."""
        return Modes(self.rates, -self.residues)

    def plus(self, other: "Modes") -> "Modes":
        """The sum of two kernels."""
        return Modes(np.concatenate([self.rates, other.rates]), np.concatenate([self.residues, other.residues]))

    def sizes(self, p: int) -> Array:
        """The lp norm of each mode alone. Their sum bounds the kernel's norm, and sets the scale of its rounding."""
        count, outputs, inputs = self.residues.shape
        amplitudes = spectral_norms(self.residues if p == 1 else self.residues.reshape(count, 1, outputs * inputs))
        return amplitudes / (-np.expm1(-p * self.rates.real)) ** (1 / p)

    def response(self, frequencies: Array) -> Array:
        """sum_s kernel(s) exp(-i w s) at each frequency w: (len(frequencies), outputs, inputs)."""
        gaps = -np.expm1(-self.rates) - np.exp(-self.rates) * np.expm1(-1j * frequencies)[:, None]  # 1 - pole e^-iw
        sharp = np.abs(self.rates.imag) > _SHARP * self.rates.real
        gaps[:, sharp] = _gaps(self.rates[sharp] + 1j * frequencies[:, None])
        return np.tensordot(1 / gaps, self.residues, 1)

    def tap_rounding(self, p: int, stop: float, last: float) -> float:
        """The lp norm below lag `stop` of the rounding in `at`. That of a phase grows with the lag, up to `last`."""
        drift = 1 + np.abs(self.rates) * np.minimum(1 / self.rates.real, min(stop, last))
        return EPSILON * float(self.sizes(p) @ (drift * (-np.expm1(-p * self.rates.real * stop)) ** (1 / p)))

    def response_rounding(self) -> float:
        """What the rounding of a frequency can change in the response: much, on the flank of a narrow peak."""
        return float(self.sizes(1) @ (EPSILON * np.abs(self.rates.imag) / self.rates.real))

    def unreached(self) -> float:
        """About how much the l1 norm's enclosure is widened by oscillations that outlast the grid of `norm`."""
        reach = _MAX_PANELS / np.maximum(np.abs(self.rates.imag), 1e-200)
        apart = float(self.sizes(1) @ np.exp(-self.rates.real * reach)) / 4  # A rough share; it only steers.
        return min(apart, _cauchy_schwarz(self)) if apart else 0.0

    def norm(self, p: int, stop: float = math.inf) -> Interval:
        """The lp norm over lags below `stop`: exact for p = 2; for p = 1, to about 1e-7 and what is `unreached`."""
        if not len(self.rates):
            return Interval(0.0, 0.0)
        if p == 1:
            return _l1(self, stop)
        whole, rest = _l2(self), _l2(self.after(stop)) if stop < math.inf else 0.0
        value = whole * math.sqrt(max(1 - (rest / whole) ** 2, 0.0)) if whole else 0.0
        return Interval(value, value)


def rates_of(poles: Array) -> Array:
    """The rates -log(pole); a pole at 0 gets one that underflows after a step."""
    return -np.log(np.where(poles == 0, 1e-320, poles).astype(complex))


def _gaps(rates: Array) -> Array:
    """1 - exp(-rates). Whole turns are taken out first, so that the angles pi and -pi are the same."""
    return -np.expm1(-rates + 2j * math.pi * np.round(rates.imag / (2 * math.pi)))


def _l2(modes: Modes) -> float:
    """Expand each mode in the orthonormal (Takenaka-Malmquist) basis of the poles, and add the coefficients.

    The Gram matrix would square the residues first, and lose half the digits of a small difference.
    """
    rates = modes.rates if modes.rates.imag.any() else modes.rates.real
    gaps, sharp = -np.expm1(-rates), np.flatnonzero(np.abs(rates.imag) > _SHARP * rates.real)
    row = gaps[:, None]
    products, differences = row.conj() + gaps - row.conj() * gaps, row - gaps
    if len(sharp):
        pairs, first = np.ix_(sharp, sharp), rates[sharp, None]
        products[pairs] = _gaps(first.conj() + rates[sharp])
        differences[pairs] = -np.exp(-first) * _gaps(rates[sharp] - first)
    cauchy = 1 / products
    blaschke = np.ones_like(cauchy)
    np.cumprod((differences * cauchy)[:-1], axis=0, out=blaschke[1:])
    basis = np.sqrt(-np.expm1(-2 * modes.rates.real))[:, None] * cauchy * blaschke
    return tap_norm(np.tensordot(basis, modes.residues, 1), 2)


def _l1(modes: Modes, stop: float) -> Interval:
    """Taylor polynomials on a graded grid, then cells on which each polynomial is nearly linear."""
    sizes = modes.sizes(1)
    edges = np.array(list(_graded(modes, sizes, stop)))
    polynomials, remainders = _taylor(modes, edges)
    inside = _polynomial_l1(polynomials, edges, EPSILON * sizes.sum()).widened(float(remainders @ np.diff(edges)))
    return inside if edges[-1] >= stop else inside.joined(_coarse_l1(modes.after(edges[-1]), stop - edges[-1]), 1)


def _graded(modes: Modes, sizes: Array, stop: float) -> Iterator[float]:
    """Panel edges: a panel is short against its distance from 0, and against the period of each mode still alive."""
    with np.errstate(divide="ignore"):
        lives = (DEAD + np.log(sizes / (sizes.max() or 1.0))) / modes.rates.real
    end, angles = min(stop, lives.max()), np.abs(modes.rates.imag)
    edge = 0.0
    for _ in range(_MAX_PANELS):
        yield edge
        if edge >= end:
            return
        fastest = angles.max(initial=1e-300, where=lives > edge)
        edge = min(stop, edge + max(1.0, np.floor(min(edge / 4, 2 / fastest))))


def _taylor(modes: Modes, edges: Array) -> tuple[Array, Array]:
    """Each panel's polynomial in x, which is -1 at its first lag and 1 at its last, and a bound on what it omits."""
    radii = (np.diff(edges) - 1) / 2
    term = np.exp(-np.outer(edges[:-1] + radii, modes.rates))
    peak = np.exp(-np.outer(edges[:-1], modes.rates.real))
    steps = -np.outer(radii, modes.rates)
    reach = np.minimum(np.abs(steps), 1e6)  # Its power must not overflow.
    # A mode that is too fast for a panel is left out of its polynomial, and is all remainder.
    omitted = reach**_TERMS / math.factorial(_TERMS)
    term[omitted > 1] = 0
    coefficients = []
    for order in range(1, _TERMS + 1):
        coefficients.append(np.tensordot(term, modes.residues, 1).real)
        term = term * steps / order
    return np.stack(coefficients), (peak * np.minimum(omitted, 1)) @ spectral_norms(modes.residues)


def _polynomial_l1(polynomials: Array, edges: Array, rounding: float) -> Interval:
    """On a cell, the norm of the tangent is convex: its mean lies between its values at the centre and at the ends."""
    counts = np.diff(edges)
    radii = np.maximum(counts - 1, 1) / 2
    orders, magnitudes = np.arange(_TERMS), spectral_norms(polynomials)
    slopes, curvatures = orders @ magnitudes, (orders * (orders - 1)) @ magnitudes

    # A panel's enclosure is about shares^3 / cells^2 wide, so cells in proportion to shares minimise the sum.
    shares = np.cbrt(counts * (curvatures + slopes))
    allowed = _L1_ACCURACY * (counts @ magnitudes[0]) + rounding + 1e-300
    cells = shares * math.sqrt(shares.sum() / allowed)
    cells = np.clip(np.ceil(cells * min(1, _MAX_CELLS / (cells.sum() or 1))), 1, counts).astype(int)

    # Each cell's lags, and its centre x and half-width in its panel's coordinate.
    panel = np.repeat(np.arange(len(counts)), cells)
    index = np.arange(len(panel)) - (np.cumsum(cells) - cells)[panel]
    first, last = (np.round(counts[panel] * ((index + k) / cells[panel])) for k in (0, 1))
    lengths, half = last - first, (last - first - 1) / 2 / radii[panel]
    x = ((first + last - counts[panel]) / 2 / radii[panel])[:, None, None]

    # The tangent by Horner's rule. On average the polynomial leaves it by curvature x the variance of x / 2.
    value, slope = np.zeros((2, len(panel), *polynomials.shape[2:]))
    for coefficient in polynomials[::-1]:
        slope = slope * x + value
        value = value * x + coefficient[panel]
    slope *= half[:, None, None]
    bend = float((curvatures[panel] * half * (lengths + 1) / radii[panel]) @ lengths) / 12
    ends = (spectral_norms(value - slope) + spectral_norms(value + slope)) / 2
    return Interval(float(lengths @ spectral_norms(value)), float(lengths @ ends)).widened(bend)


def _coarse_l1(modes: Modes, stop: float) -> Interval:
    """What the grid did not reach: the response at the poles' angles from below, Cauchy-Schwarz from above."""
    if not len(modes.rates):
        return Interval(0.0, 0.0)
    beyond = float(modes.after(stop).sizes(1).sum()) if stop < math.inf else 0.0
    peak = float(spectral_norms(modes.response(-np.unique(modes.rates.imag))).max())
    return Interval(0.0, float(modes.sizes(1).sum())).met(Interval(peak - beyond, _cauchy_schwarz(modes)))


def _cauchy_schwarz(modes: Modes) -> float:
    """A bound on the l1 norm that keeps cancellation between modes: the l2 norm under a growing weight."""
    margin = modes.rates.real.min() / 2
    return _l2(Modes(modes.rates - margin, modes.residues)) / math.sqrt(-math.expm1(-2 * margin))
