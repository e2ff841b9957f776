"""Block-diagonal systems whose modes are those of an `ssm`: all positive, or all in pairs but for an odd one."""

from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.modes import rates_of
from seqtheory.numerics.systems.realisation import mode
from seqtheory.numerics.systems.state_space import System

SPLIT = 1.5  # A pair is replaced by two real modes, this much faster and slower: distinct, and near enough to refine.
FIRST_TURN = 0.5  # Radians in a time constant, for a pair made of real poles. At 0 the angle would have no gradient.
RING_ECHO = 1e-7  # A ring repeats its taps at this size, and its residues reach the reciprocal: half the digits each.


class DiagonalForm(NamedTuple):
    """Modes with poles exp(-rates + i angles), read along `directions` (modes, outputs). A real one has the angle 0."""

    rates: Array
    angles: Array
    directions: Array

    @staticmethod
    def of(system: System) -> "DiagonalForm":
        """The modes of a system whose W is made of the blocks that `mode` gives."""
        firsts, poles = blocks(system.W)
        seconds = firsts + (poles.imag != 0)
        directions = system.C[:, firsts] - 1j * (poles.imag != 0) * system.C[:, seconds]
        return DiagonalForm(rates_of(poles).real, np.angle(poles), directions.T)

    def system(self, inputs: int) -> System:
        """The system with these modes, each read along a unit vector, and U = 0."""
        lengths = np.linalg.norm(self.directions, axis=1, keepdims=True)
        poles = np.exp(-self.rates + 1j * self.angles)
        parts, columns = zip(*map(mode, poles, self.directions / (lengths + 1e-300)), strict=True)
        C = np.hstack(columns)
        return System(scipy.linalg.block_diag(*parts), np.zeros((C.shape[1], inputs)), C)


def blocks(W: Array) -> tuple[Array, Array]:
    """The first state and the pole of each block of a W in modal form."""
    below = np.append(W.diagonal(-1), 0.0)
    firsts = np.flatnonzero(np.roll(below, 1) == 0)
    return firsts, W.diagonal()[firsts] + 1j * below[firsts]


def nearby_form(system: System, is_paired: bool) -> DiagonalForm:
    """Modes of the class with as many states as any given system, and the same poles where the class has them."""
    poles, vectors = np.linalg.eig(system.W)
    readouts = (system.C @ vectors).T.astype(complex)
    largest = np.take_along_axis(readouts, np.abs(readouts).argmax(axis=1)[:, None], axis=1)
    readouts = np.divide(readouts, largest, out=np.ones_like(readouts), where=np.abs(largest) > 1e-150)
    exponents, upper = -rates_of(poles), poles.imag > 0
    real = np.flatnonzero(poles.imag == 0)
    real = real[np.argsort(poles.real[real], kind="stable")]
    if not is_paired:
        speeds = np.abs(exponents) * SPLIT ** np.sign(poles.imag)
        return DiagonalForm(speeds, np.zeros(len(poles)), readouts.real + readouts.imag)

    # Neighbouring real poles merge into pairs. An odd number leaves the largest single.
    single, low, high = real[len(real) // 2 * 2 :], real[:-1:2], real[1::2]
    decays, turns = np.abs(exponents.real), np.abs(exponents.imag)
    merged = np.sqrt(decays[low] * decays[high])
    offsets = FIRST_TURN * np.minimum(merged, 1.0)
    return DiagonalForm(
        np.concatenate([decays[upper], merged, np.abs(exponents[single])]),
        np.concatenate([turns[upper], np.abs((turns[low] + turns[high]) / 2 - offsets), np.zeros(len(single))]),
        np.concatenate([readouts[upper], readouts[low] + 1j * readouts[high], readouts[single]]),
    )


def ring(width: int, outputs: int, inputs: int) -> System:
    """Poles spread evenly on a small circle, which stand in for a shift register: its W has no modal form."""
    angles = np.pi * np.arange(width - 1, -1, -2) / width
    rates = np.full(len(angles), -np.log(RING_ECHO) / max(width // outputs, 1))
    phases = np.outer(angles * (width // outputs), np.arange(outputs))  # Each output gets its own stretch of the taps.
    return DiagonalForm(rates, angles, np.exp(1j * phases)).system(inputs)


def cluster(width: int, taps: Array) -> System:
    """Positive poles near one another, whose span is nearly that of the Laguerre functions that cover the taps."""
    lags, outputs, inputs = taps.shape
    energies = np.einsum("soi,soi->s", taps, taps)
    centre = np.average(np.arange(1, lags + 1), weights=energies)
    rates = width / outputs / centre * np.geomspace(1 / SPLIT, SPLIT, width)
    return DiagonalForm(rates, np.zeros(width), np.eye(outputs)[np.arange(width) % outputs]).system(inputs)
