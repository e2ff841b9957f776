"""What is minimised: the l2 error against taps on a window, or against a sum of exponentials on all lags."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, NamedTuple

import numpy as np
import scipy

from seqtheory.compression.lattice import Lattice, angles_of, responses
from seqtheory.compression.orbits import Orbits
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices
from seqtheory.numerics.tap_norms import EPSILON

PART_ENTRIES = 2**16  # Taps, or entries of powers, that are worked on together: 0.5 MB in each array.
MAX_REFINEMENTS = 2  # Of a readout. Each gains as many digits as the first solution had.
SLIGHT = 0.03  # A correction of this share of the error lowers it by 0.05%.
ROUGH = 1e-7  # Of the kernel's norm. Beside a larger error, a well-conditioned solution needs no refinement.
RATE_RATIO = 4.0  # Between the decay rates tried for a new pole. One that is off by 2 still finds 89% of the gain.


class Fits(NamedTuple):
    """A stack of models of one size, each for a `channel`, with the best readout for its poles.

    No pole lies outside `radius`. The `cost` also counts the norm past the window, times `restraint`.
    """

    channel: Array
    radius: Array
    restraint: Array
    poles: Array
    readout: Array
    error: Array
    cost: Array

    def take(self, rows: Array | slice) -> "Fits":
        """Some of the models. An array of rows gives a copy."""
        return Fits(*(field[rows] for field in self))

    def put(self, rows: Array, others: "Fits") -> None:
        """Replace some of the models."""
        for field, values in zip(self, others, strict=True):
            field[rows] = values

    def keep_better(self, rows: Array, others: "Fits") -> None:
        """Replace those of the rows that cost more than the others."""
        is_better = others.cost < self.cost[rows]
        self.put(rows[is_better], others.take(is_better))


class Objective(ABC):
    """A bank of kernels, scaled to be near 1, which matter on about `lags` lags. Each is held as `entries` numbers."""

    lags: int
    entries: int
    norms: Array

    @abstractmethod
    def solved(self, fits: Fits) -> Fits:
        """The models with the best readouts for their poles, and their errors and costs."""

    @abstractmethod
    def factor(self, fits: Fits, lattice: Lattice) -> Array:
        """The triangular factor of the Gram matrix of the states' responses."""

    @abstractmethod
    def projected(self, fits: Fits, lattice: Lattice) -> tuple[Array, Array]:
        """The triangular factor of the doubled lattice's responses, and the residual in their orthonormal basis."""

    @abstractmethod
    def gains(self, fits: Fits) -> tuple[Array, Array]:
        """Candidates for a new pole (models, rates, angles), and about how much of the squared cost each removes.

        The first angle is 0 and the last is pi.
        """

    @abstractmethod
    def errors(self, channels: Array, angles: Array, readout: Array) -> Array:
        """The errors of any lattices."""


def in_parts[**P, Stack: tuple[Array, ...]](
    function: Callable[Concatenate[Objective, Fits, P], Stack],
) -> Callable[Concatenate[Objective, Fits, P], Stack]:
    """Apply a function of each model to a few at a time, so that its working arrays stay in the cache."""

    @wraps(function)
    def parted(objective: Objective, fits: Fits, /, *args: P.args, **kwargs: P.kwargs) -> Stack:
        parts = slices(len(fits.channel), models_at_once(objective.entries, fits.poles.shape[1]))
        stacks = [function(objective, fits.take(part), *args, **kwargs) for part in parts]
        return type(stacks[0])(*map(np.concatenate, zip(*stacks, strict=True)))

    return parted


def models_at_once(entries: int, states: int) -> int:
    """How many models to work on together, for kernels of so many entries."""
    return max(1, PART_ENTRIES // max(entries, 8 * states**2, 256))


class Taps(Objective):
    """Kernels (channels, lags). If they `end` there, the error is on all lags; otherwise later lags are unknown."""

    def __init__(self, taps: Array, end: bool) -> None:
        self.taps, self.end = taps, end
        self.lags = self.entries = taps.shape[1]
        self.norms = np.linalg.norm(taps, axis=1)

    def solved(self, fits: Fits) -> Fits:
        orbits, weights = Orbits(Lattice.of(angles_of(fits.poles)), self.lags), self._weights(fits)
        factor, is_well_conditioned = orbits.factor(weights)
        inverse, taps = np.linalg.inv(factor), self.taps[fits.channel]
        readout, residual, head = np.zeros(fits.poles.shape), taps, self.norms[fits.channel]
        for refinement in range(MAX_REFINEMENTS + 1):
            correction = np.vecmat(_gradient(orbits, residual, readout, weights), inverse)
            if refinement and (np.linalg.norm(correction, axis=1) <= SLIGHT * head).all():
                break
            readout = readout + np.matvec(inverse, correction)
            residual = taps - orbits.combined(readout)
            head = np.sqrt(np.vecdot(residual, residual))
            if is_well_conditioned and (head > ROUGH * self.norms[fits.channel]).all():
                break
        cost = np.hypot(head, weights * np.linalg.norm(np.matvec(orbits.end, readout), axis=1))
        return fits._replace(readout=readout, error=cost.copy() if self.end else head, cost=cost)

    def factor(self, fits: Fits, lattice: Lattice) -> Array:
        return Orbits(lattice, self.lags).factor(self._weights(fits))[0]

    def projected(self, fits: Fits, lattice: Lattice) -> tuple[Array, Array]:
        orbits, weights = Orbits(lattice.doubled(), self.lags), self._weights(fits)
        readout = np.hstack([fits.readout, np.zeros_like(fits.readout)])
        gradient = _gradient(orbits, self.taps[fits.channel] - orbits.combined(readout), readout, weights)
        factor = orbits.factor(weights)[0]
        return factor, _forward_substitution(factor, gradient)

    def gains(self, fits: Fits) -> tuple[Array, Array]:
        """Behind the all-pass output, a pole p has the response p^s; so FFTs of the residual try all angles."""
        lattice, size = Lattice.of(angles_of(fits.poles)), 2 * scipy.fft.next_fast_len(self.lags, real=True)
        orbits = Orbits(lattice, self.lags)
        residual = (self.taps[fits.channel] - orbits.combined(fits.readout)) / (fits.cost[:, None] + 1e-300)
        passed = np.hstack([lattice.d[:, None], orbits.combined(lattice.v)[:, :-1]])
        spectra = scipy.fft.rfft(np.array([residual, passed], np.float32), size)
        behind = scipy.fft.irfft(spectra[0] * spectra[1].conj(), size)[:, None, : self.lags]
        rates = RATE_RATIO ** -np.arange(np.log(self.lags) / np.log(RATE_RATIO) + 1)
        decays = np.exp(-np.minimum(rates[:, None] * np.arange(self.lags), 30))  # No subnormal float32.
        energies = -1 / np.expm1(-2 * rates) if self.end else np.vecdot(decays, decays)
        sums = scipy.fft.rfft(behind * (decays / np.sqrt(energies)[:, None]).astype(np.float32), size)
        turns = np.exp(2j * np.pi * np.arange(size // 2 + 1) / size)
        turns[-1] = -1
        return np.broadcast_to(np.exp(-rates)[:, None] * turns, sums.shape), sums.real**2 + sums.imag**2

    def errors(self, channels: Array, angles: Array, readout: Array) -> Array:
        orbits = Orbits(Lattice.of(angles), self.lags)
        head = np.linalg.norm(self.taps[channels] - orbits.combined(readout), axis=1)
        return np.hypot(head, self.end * np.linalg.norm(np.matvec(orbits.end, readout), axis=1))

    def _weights(self, fits: Fits) -> Array:
        return np.ones(len(fits.channel)) if self.end else fits.restraint


def _gradient(orbits: Orbits, residual: Array, readout: Array, weights: Array) -> Array:
    """The states' inner products with the residual, in the window and past it."""
    tail = np.vecmat(np.matvec(orbits.end, readout), orbits.end)
    return orbits.correlated(residual) - weights[:, None] ** 2 * tail


def _forward_substitution(factor: Array, values: Array) -> Array:
    """values R^-1. On a stack this loop is several times faster than a general solver."""
    solution = np.empty_like(values)
    for k in range(values.shape[1]):
        solution[:, k] = (values[:, k] - np.vecdot(solution[:, :k], factor[:, :k, k])) / factor[:, k, k]
    return solution


class Exponentials(Objective):
    """The kernels Re sum_k residues[k] poles[k]^s on all lags, for (channels, modes) inside the unit circle.

    What a lattice with the all-pass response B misses of the mode p^s is B(p) p^s, passed through B. So errors are
    norms of sums of the same modes, taken in the orthonormal states of the kernel's own lattice.
    """

    def __init__(self, poles: Array, residues: Array) -> None:
        self.poles, self.residues = poles, residues
        whole = angles_of(np.stack([poles, poles.conj()], axis=2).reshape(len(poles), -1))
        self._coordinates = responses(whole, poles)[0]
        self.entries = self._coordinates[0].size
        self.norms = np.linalg.norm(np.matvec(self._coordinates, residues).real, axis=1)
        self.lags = int(1 / max(1 - abs(poles).max(), EPSILON)) + 1

    def solved(self, fits: Fits) -> Fits:
        readout, missed = self._split(fits.channel, angles_of(fits.poles))
        error = self._norms(fits.channel, missed)
        return fits._replace(readout=readout, error=error, cost=error.copy())

    def factor(self, fits: Fits, lattice: Lattice) -> Array:
        return np.broadcast_to(np.eye(lattice.A.shape[1]), lattice.A.shape)

    def projected(self, fits: Fits, lattice: Lattice) -> tuple[Array, Array]:
        states, passed = responses(angles_of(fits.poles), self.poles[fits.channel])
        second = np.matvec(states, passed * self.residues[fits.channel]).real
        return self.factor(fits, lattice.doubled()), np.hstack([np.zeros_like(second), second])

    def gains(self, fits: Fits) -> tuple[Array, Array]:
        """The candidates are the kernel's own poles, also damped more strongly, and real ones of the same sizes."""
        poles, missed = self.poles[fits.channel], self._split(fits.channel, angles_of(fits.poles))[1]
        angles = np.sort(abs(np.angle(poles)), axis=1).clip(1e-9, np.pi - 1e-9)
        turns = np.pad(np.exp(1j * angles), ((0, 0), (1, 1)), constant_values=((0, 0), (1, -1)))
        rates = RATE_RATIO ** -np.arange(np.log(self.lags) / np.log(RATE_RATIO) + 1)
        candidates = np.exp(-rates)[:, None] * turns[:, None]
        sums = np.zeros_like(candidates)
        for pole, residue in zip(poles.T[..., None, None], missed.T[..., None, None], strict=True):
            sums += residue / (1 - pole * candidates) + residue.conj() / (1 - pole.conj() * candidates)
        return candidates, abs(sums) ** 2 * -np.expm1(-2 * rates)[:, None]

    def errors(self, channels: Array, angles: Array, readout: Array) -> Array:
        best, missed = self._split(channels, angles)
        return np.hypot(self._norms(channels, missed), np.linalg.norm(readout - best, axis=1))

    def _split(self, channels: Array, angles: Array) -> tuple[Array, Array]:
        """The best readout, and the residues of what it misses."""
        states, passed = responses(angles, self.poles[channels])
        return np.matvec(states, self.residues[channels]).real, passed * self.residues[channels]

    def _norms(self, channels: Array, residues: Array) -> Array:
        return np.linalg.norm(np.matvec(self._coordinates[channels], residues).real, axis=1)
