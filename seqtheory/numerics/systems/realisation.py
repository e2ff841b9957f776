"""One-shot state-space realisations of a kernel, and changes of coordinates."""

from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.numerics.arrays import Array
from seqtheory.numerics.systems.hankel import Hankel
from seqtheory.numerics.systems.state_space import System, impulse_response, squarings
from seqtheory.numerics.tall import column_basis, triangular_factor


class Subspace(NamedTuple):
    """What a realisation needs of O, an orthonormal basis of a Hankel section's leading columns, most important first.

    `first` and `last` are O's first and last block rows, shift = O[:-1]' O[1:], and drive = O' H[:, first block].
    """

    shift: Array
    drive: Array
    first: Array
    last: Array

    def rotated(self, rotation: Array) -> "Subspace":
        """The same for the basis O @ rotation."""
        return Subspace(
            rotation.T @ self.shift @ rotation, rotation.T @ self.drive, self.first @ rotation, self.last @ rotation
        )

    def balanced(self, states: int) -> System:
        """Balanced truncation (R4), for a zero-padded section. W compresses a nilpotent shift, so it is stable."""
        return System(self.shift[:states, :states], self.drive[:states], self.first[:, :states])

    def kung(self, states: int) -> System:
        """Kung's realisation, for an unpadded section: O[:-1] W = O[1:] in least squares. W may be unstable."""
        shift, U, C = self.balanced(states)
        last = self.last[:, :states]
        gap = (1 + 1e-15) * np.eye(len(last)) - last @ last.T  # By Woodbury's identity. Rounding can make it singular.
        return System(shift + last.T @ np.linalg.lstsq(gap, last @ shift)[0], U, C)


def factorise(taps: Array, rows: int, columns: int, rank: int) -> tuple[Array, list[Subspace]]:
    """The leading singular values of a Hankel section, and two bases of its leading columns.

    The first holds the left singular vectors. They weigh lag s about s times, which suits l1 and H-infinity; the second
    comes from columns scaled by (1 + j)^(-1/4), and is often nearer the best in l2.
    """
    _, outputs, inputs = taps.shape
    left, values, right = Hankel(taps, rows, columns).svd(rank, iterations=1, tolerance=0.03)  # Rough, for speed.
    drive = left.T @ taps[:rows].reshape(-1, inputs)
    plain = Subspace(left[:-outputs].T @ left[outputs:], drive, left[:outputs].copy(), left[-outputs:].copy())
    early = triangular_factor(right * np.repeat((1.0 + np.arange(columns)) ** -0.25, inputs)[:, None])
    return values, [plain, plain.rotated(np.linalg.svd((early * values).T).U)]


class Interpolation:
    """Steps of the iterative rational Krylov algorithm (Gugercin, Antoulas and Beattie 2008), on about `lags` lags.

    Its fixed points are the reductions of the system `whole` that are stationary in l2.
    """

    def __init__(self, whole: System, lags: int) -> None:
        self._whole = whole
        self._powers = squarings(np.stack([whole.W, whole.W.T]), (lags - 1).bit_length())

    def step(self, system: System) -> list[System]:
        """`whole` projected on its two cross Gramians with `system`, if that exists. It may be worse, or unstable."""
        W, U, C = self._whole
        gramians, power = np.array([U @ system.U.T, C.T @ system.C]), np.array([system.W.T, system.W])
        for large in self._powers:
            gramians += large @ gramians @ power
            power = power @ power
        right = column_basis(gramians[0])
        *_, left, is_singular = scipy.linalg.lapack.dgesv(gramians[1].T @ right, gramians[1].T)
        return [] if is_singular or not np.isfinite(left).all() else [System(left @ W @ right, left @ U, C @ right)]


def shift_register(taps: Array) -> System:
    """The system whose kernel is exactly `taps` and then zero, with lags * outputs states."""
    lags, outputs, inputs = taps.shape
    return System(np.eye(lags * outputs, k=outputs), taps.reshape(-1, inputs), np.eye(outputs, lags * outputs))


def rescaled(system: System, taps: Array) -> System:
    """The multiple of the system that is nearest `taps` in l2."""
    kernel = impulse_response(*system, len(taps))
    return system._replace(U=system.U * np.vdot(kernel, taps) / (np.vdot(kernel, kernel) or 1.0))


def stabilised(system: System, radius: float) -> System:
    """The system in real Schur coordinates, with each pole outside `radius` drawn in to it."""
    W, _, real, imaginary, rotation, *_ = scipy.linalg.lapack.dgees(lambda *_: None, system.W)
    moduli = np.hypot(real, imaginary)
    for k in np.flatnonzero((moduli > radius) & (imaginary >= 0)):
        block = slice(k, k + 2 if imaginary[k] else k + 1)
        W[block, block] *= radius / moduli[k]
    return System(W, rotation.T @ system.U, system.C @ rotation)


def mode(pole: complex, readout: Array) -> tuple[Array, Array]:
    """W and C of one real state, or of two for a complex pole, whose outputs span Re and Im of readout * pole^s."""
    if pole.imag == 0:
        return np.array([[pole.real]]), readout.real[:, None]
    return np.array([[pole.real, -pole.imag], [pole.imag, pole.real]]), np.column_stack([readout.real, -readout.imag])


def modal(system: System) -> System:
    """The system with block-diagonal W. Where poles nearly coincide the kernel loses digits: check it."""
    poles, vectors = np.linalg.eig(system.W)
    kept = np.flatnonzero(poles.imag >= 0)
    blocks, columns = zip(*(mode(poles[k], vectors[:, k]) for k in kept), strict=True)
    change = np.hstack(columns)
    return System(scipy.linalg.block_diag(*blocks), np.linalg.lstsq(change, system.U)[0], system.C @ change)
