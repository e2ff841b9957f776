"""A proven enclosure of max_w ||E(w)||, where E(w) = sum_s e(s) exp(-i w s), by branch and bound.

The frequencies are cut into cells. On a cell E is a polynomial in x in [-1, 1], up to a proven remainder, and so is
E'E, whose largest eigenvalue is bounded through its Chebyshev coefficients. A cell is split while its bound exceeds
the best value found. Working with E'E rather than E settles a flat gain, such as a delay's, without splitting.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.modes import Modes
from seqtheory.numerics.tap_norms import EPSILON, Interval, spectral_norms, unit_of

_TOLERANCE = 1e-9  # the floor of the kernel norms
_TERMS = 16  # on the first cells, the Taylor remainder is then at most (pi/4)^16 / 16! = 1e-15
_BATCH = 2**11  # scalar cells bounded at a time: trades memory against NumPy's overhead
_MAX_WORK = 2**18  # cells, beyond a few for each lag; the enclosure is then returned as it stands
_MAX_ENTRIES = 2**27  # complex Taylor coefficients held at once: 2 GB
_ELLIPSE = 8.0  # interpolation then errs by about 8^-15 = 3e-14; a larger one would meet more poles

_NODES, _FINE = chebyshev.chebpts2(_TERMS), chebyshev.chebpts1(2 * _TERMS - 1)
_AT_NODES = polynomial.polyvander(_NODES, _TERMS - 1)
_TO_FINE = chebyshev.chebvander(_FINE, _TERMS - 1) @ np.linalg.inv(chebyshev.chebvander(_NODES, _TERMS - 1))
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_FINE, len(_FINE) - 1))
_QUARTERS = np.array([-0.75, -0.25, 0.25, 0.75])
_TO_QUARTERS = np.array(
    [
        [[math.comb(j, k) * centre ** (j - k) / 4**k for j in range(_TERMS)] for k in range(_TERMS)]
        for centre in _QUARTERS
    ]
)


class _Cells(NamedTuple):
    """Frequencies centres +- radius, and the taps' response there as powers of x: (terms, cells, outputs, inputs)."""

    centres: Array
    radius: float
    taylor: Array

    def where(self, chosen: Array | slice) -> "_Cells":
        return _Cells(self.centres[chosen], self.radius, self.taylor[:, chosen])

    def quartered(self) -> "_Cells":
        centres = (self.centres + self.radius * _QUARTERS[:, None]).ravel()
        return _Cells(centres, self.radius / 4, np.concatenate(_times(_TO_QUARTERS, self.taylor), axis=1))


def peak_gain(taps: Array, modes: Modes | None = None, slack: float = 0.0) -> Interval:
    """The Hinf norm of `taps` (lags, outputs, inputs) followed by `modes`, to 1e-9 of itself or to `slack`."""
    dropped = 0.0
    if modes is None or not len(modes.rates):
        modes, used = Modes(np.zeros(0), taps[:0]), np.flatnonzero(taps.any(axis=(1, 2)))
        if not len(used):
            return Interval(0.0, 0.0)
        taps, dropped = _without_tail(taps[used[0] : used[-1] + 1])
    unit = unit_of(np.concatenate([spectral_norms(taps), modes.sizes(1)]))
    slack += 256 * EPSILON * modes.sizes(1).sum()  # Where modes cancel, smaller cells show only their rounding.
    low, high = _search(taps / unit, Modes(modes.rates, modes.residues / unit), slack / unit)
    return Interval(float(low * unit), float(high * unit)).widened(dropped)


def _without_tail(taps: Array) -> tuple[Array, float]:
    """The taps up to where the rest is negligible beside the largest, which the peak is not below, and its l1 norm."""
    sizes = spectral_norms(taps)
    kept = int(np.count_nonzero(np.cumsum(sizes[::-1]) > _TOLERANCE / 1000 * sizes.max()))
    saves_work = 0 < kept < 0.9 * len(taps)
    return (taps[:kept], float(sizes[kept:].sum())) if saves_work else (taps, 0.0)


def _search(taps: Array, modes: Modes, slack: float) -> Interval:
    cells, low, truncation = _first_cells(taps, modes)
    batch = max(_BATCH // max(taps[0].size, len(modes.rates) // 16), 4)
    pending, high, work = [cells], low, -8 * len(taps)
    while pending:
        cells = pending.pop()
        if len(cells.centres) > batch:
            pending += [cells.where(slice(k, k + batch)) for k in range(0, len(cells.centres), batch)]
            continue
        values, remainders = _modal_part(modes, cells, (len(taps) + 1) / 2)
        middles, ceilings = _gains(values + _times(_AT_NODES, cells.taylor))
        low = max(low, (middles - remainders).max())
        ceilings = ceilings + remainders
        work += len(ceilings) * _BATCH // batch + 100  # A call's overhead counts as 100 cells.
        unsettled = (ceilings > low * (1 + _TOLERANCE) + slack) & (work < _MAX_WORK)
        high = max(high, low, ceilings.max(initial=0.0, where=~unsettled))
        if unsettled.any():
            pending.append(cells.where(unsettled).quartered())
    return Interval(float(low), float(high)).widened(truncation)


def _first_cells(taps: Array, modes: Modes) -> tuple[_Cells, float, float]:
    """The cells of an FFT grid that may hold the peak, a lower bound on it, and the error of the Taylor polynomials.

    About its middle lag, the taps' response has exponential type (lags - 1) / 2. By Bernstein's inequality each
    derivative gains at most that factor, and the maximum is at most the grid's over cos(type x radius).
    """
    size = max(1 << (2 * len(taps) - 1).bit_length(), 64)
    radius, middle = math.pi / size, (len(taps) - 1) / 2
    steps = ((np.arange(len(taps)) - middle) * radius)[:, None, None]
    reach = middle * radius
    taylor = [np.fft.rfft(taps, size, axis=0)]
    gains, modal = spectral_norms(taylor[0]), _modal_ceilings(modes, size)
    at_zero = spectral_norms(taylor[0][:1] + modes.response(np.zeros(1)))[0]
    low = max(at_zero, (gains - modal).max())
    peak = gains.max() / math.cos(reach)
    alive, ceilings = np.arange(len(gains)), gains + modal
    for order in range(1, _TERMS):
        keep = ceilings + peak * reach**order / math.factorial(order) >= low * (1 - 1e-12)
        if order == _TERMS - 1 or 2 * np.count_nonzero(keep) < len(keep):  # Copy only to halve the cells.
            alive, ceilings, taylor = alive[keep], ceilings[keep], [term[keep] for term in taylor]
        if len(taylor) * taylor[0].size > _MAX_ENTRIES:
            raise MemoryError(f"hinf: so flat a gain needs over {_MAX_ENTRIES:,} numbers. Give a shorter horizon.")
        taps = taps * steps / order
        taylor.append((-1j) ** order * np.fft.rfft(taps, size, axis=0)[alive])
        ceilings += spectral_norms(taylor[-1])
    centred = np.exp(1j * radius * ((len(taps) - 1) * alive % (2 * size)))[:, None, None]
    truncation = peak * reach**_TERMS / math.factorial(_TERMS)
    return _Cells(2 * radius * alive, radius, np.stack(taylor) * centred), low, truncation


def _modal_ceilings(modes: Modes, size: int) -> Array:
    """A bound on the modes' response in each cell of the FFT grid, found for bands of cells that widen away from 0."""
    edges = np.unique(np.geomspace(1, size // 2 + 2, 128).round().astype(int)) - 1
    counts, radius = np.diff(edges), math.pi / size
    distances = _distances(modes, (edges[:-1] + edges[1:] - 1) * radius) - (counts * radius)[:, None]
    return np.repeat(1 / np.maximum(distances, -np.expm1(-modes.rates.real)) @ spectral_norms(modes.residues), counts)


def _distances(modes: Modes, frequencies: Array) -> Array:
    """|exp(i w) - pole|: (frequencies, modes)."""
    return np.abs(np.expm1(1j * frequencies)[:, None] - np.expm1(-modes.rates))


def _modal_part(modes: Modes, cells: _Cells, delay: float) -> tuple[Array | float, Array | float]:
    """The delayed modes' response at each cell's Chebyshev nodes, and a bound on the error of interpolating it.

    A function bounded by M on the Bernstein ellipse of size r has error at most 4 M r^-degree / (r - 1). A pole too
    near for that contributes its whole size on the cell, times 1 + the Lebesgue constant, which is under 4.
    """
    if not len(modes.rates):
        return 0.0, 0.0
    frequencies = (cells.centres + cells.radius * _NODES[:, None]).ravel()
    values = np.exp(-1j * delay * frequencies)[:, None, None] * modes.response(frequencies)
    distances, reach = _distances(modes, cells.centres), cells.radius * (_ELLIPSE + 1 / _ELLIPSE) / 2
    factor = 4 * math.exp(delay * reach) * _ELLIPSE ** (1 - _TERMS) / (_ELLIPSE - 1)
    far = factor / np.maximum(distances - math.expm1(reach), 1e-300)
    near = 4 / np.maximum(distances - cells.radius, -np.expm1(-modes.rates.real))
    return values.reshape(cells.taylor.shape), np.minimum(far, near) @ spectral_norms(modes.residues)


def _gains(values: Array) -> tuple[Array, Array]:
    """The norm at x = 0, and a bound on it over [-1, 1], of the matrix polynomials with these values at the nodes."""
    fine = _times(_TO_FINE, values if values.shape[2] <= values.shape[3] else values.swapaxes(2, 3))
    series = _times(_TO_SERIES, np.einsum("...ik,...jk->...ij", fine, fine.conj()))
    linear = np.maximum(spectral_norms(series[0] + series[1]), spectral_norms(series[0] - series[1]))
    return spectral_norms(fine[_TERMS - 1]), np.sqrt(linear + np.linalg.norm(series[2:], axis=(2, 3)).sum(axis=0))


def _times(real: Array, terms: Array) -> Array:
    """np.tensordot(real, terms, 1) for complex terms, at a quarter of the arithmetic and of the overhead."""
    parts = np.ascontiguousarray(terms, dtype=complex).reshape(len(terms), -1).view(float)
    return (real @ parts).view(complex).reshape(*real.shape[:-1], *terms.shape[1:])
