"""Bounds for a linear encoder-decoder of width m and context N. Its kernel has rank at most n = min(m, N)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.problem import Problem
from seqtheory.core.two_time import TwoTimeTarget
from seqtheory.families.encoder_decoder.architectures import LinearEncoderDecoder
from seqtheory.families.encoder_decoder.numerics.matrix_norms import ORDERS, matrix_norm
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.right_inverse import improved, pivoted
from seqtheory.numerics.tap_norms import EPSILON, unit_of

# E3 takes an SVD for each window length. These trade its time against tightness, and never bear on validity.
SIGNALS, WINDOW_LENGTHS, MAX_HANKEL_ROWS = 16, 6, 256


class Spectrum:
    """The SVD of a two-time kernel, divided by `unit`. `slack` exceeds the rounding of its singular values."""

    def __init__(self, matrix: Array) -> None:
        self.unit = unit_of(matrix)
        self.R = matrix / self.unit
        self.U, self.values, self.Vt = np.linalg.svd(self.R, full_matrices=False)
        self.slack = 4 * max(matrix.shape) * EPSILON * float(np.linalg.norm(self.values))


@dataclass(frozen=True)
class TwoTimeBound(Bound, ABC):
    """A bound in the listed norms, computed on the scaled kernel."""

    side: ClassVar[Literal["lower", "upper", "guide"]] = "lower"
    norms: ClassVar[tuple[str, ...]] = tuple(ORDERS)

    @abstractmethod
    def value(self, spectrum: Spectrum, norm: str, width: int, rank: int) -> float | None:
        """The bound for the kernel spectrum.R, before rounding is allowed for."""

    def declines(self, problem: Problem) -> str | None:
        if not (isinstance(problem.target, TwoTimeTarget) and isinstance(problem.architecture, LinearEncoderDecoder)):
            return "needs a two-time target and a linear encoder-decoder"
        return None if problem.norm in self.norms else f"needs the norm {' or '.join(self.norms)}"

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        target = problem.target
        assert isinstance(target, TwoTimeTarget)
        spectrum = problem.shared(Spectrum, lambda: Spectrum(target.matrix))
        value = self.value(spectrum, problem.norm, budget["width"], min(budget["width"], budget["context"]))
        if value is None:
            return None
        return Claim(spectrum.unit * max(value + spectrum.slack * (1 if self.side == "upper" else -1), 0.0))


@dataclass(frozen=True)
class ContextRank(TwoTimeBound):
    """With tau^2 = sum_{k>n} sigma_k(R)^2: l2 >= tau, hinf >= sigma_{n+1}, and l1 >= tau / sqrt(output steps)."""

    source = "E1"

    def value(self, spectrum: Spectrum, norm: str, width: int, rank: int) -> float:
        return _missing(spectrum.values[rank:], norm, len(spectrum.R))


@dataclass(frozen=True)
class ShiftedSVD(TwoTimeBound):
    """Shift registers carry the truncated SVD of R's leading m x m corner: the best error is at most its error.

    Once m reaches both lengths that is tau in l2, sigma_{n+1} in hinf, and at most sqrt(input steps) sigma_{n+1} in l1.
    """

    side = "upper"
    source = "E1"

    def value(self, spectrum: Spectrum, norm: str, width: int, rank: int) -> float:
        rest = spectrum.R.copy()
        corner = rest[:width, :width]
        whole = spectrum.U, spectrum.values, spectrum.Vt
        U, values, Vt = whole if corner.shape == rest.shape else np.linalg.svd(corner, full_matrices=False)
        corner -= U[:, :rank] * values[:rank] @ Vt[:rank]
        return matrix_norm(rest, norm)


@dataclass(frozen=True)
class IndependentOutputs(TwoTimeBound):
    """If n + 1 rows of R have a right inverse Z, then l1 >= 1 / max_s sum_k |Z[s, k]|.

    Some combination a of those rows vanishes in the model. Then |a|_1 = |a' R Z|_1 <= |a|_1 l1 ||Z||. The rows and Z
    are searched, and the residual of the computed Z is subtracted.
    """

    source = "E2"
    revision = 2
    norms = ("l1",)

    def value(self, spectrum: Spectrum, norm: str, width: int, rank: int) -> float | None:
        if rank >= len(spectrum.values) or spectrum.values[rank] <= spectrum.slack:
            return None
        return improved(spectrum.R, pivoted(spectrum.R, spectrum.U[:, : rank + 1])).gain


@dataclass(frozen=True)
class RecurrenceOrder(TwoTimeBound):
    """E1 at rank m for H / sqrt(k), where H holds the q windows of p steps of each column of R, or of each row.

    All of the model's columns follow one recurrence of order m, so its H has rank at most m. The error's H stacks q
    slices of the error, so k = q in hinf; an entry occurs in at most p of them, so k = min(p, q) in l2 and l1.
    R is first projected on its leading singular directions, which raises no error.
    """

    source = "E3"

    def value(self, spectrum: Spectrum, norm: str, width: int, rank: int) -> float | None:
        bounds = []
        for vectors in (spectrum.U, spectrum.Vt.T):
            signals = vectors[:, :SIGNALS] * spectrum.values[:SIGNALS]
            longest = min(len(signals), MAX_HANKEL_ROWS)
            if width < longest:
                for rows in np.unique(np.geomspace(width + 1, longest, WINDOW_LENGTHS).round().astype(int)):
                    bounds.append(_missing(_window_spectrum(signals, rows, norm)[width:], norm, len(spectrum.R)))
        return max(bounds, default=None)


def _window_spectrum(signals: Array, rows: int, norm: str) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(signals, rows, axis=0)
    repeats = len(windows) if norm == "hinf" else min(rows, len(windows))
    return np.linalg.svdvals(windows.reshape(-1, rows)) / np.sqrt(repeats)


def _missing(dropped: Array, norm: str, output_steps: int) -> float:
    """The least norm of an error whose singular values are at least `dropped`."""
    if norm == "hinf":
        return float(dropped.max(initial=0.0))
    return float(np.linalg.norm(dropped) / (np.sqrt(output_steps) if norm == "l1" else 1.0))
