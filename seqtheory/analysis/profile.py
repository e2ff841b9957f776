"""A target's complexity profile: the spectra, or the bounds, that decide how large each architecture must be."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from seqtheory.analysis.nonlinear_profile import NonlinearProfile, nonlinear_profile
from seqtheory.core.continuous import ContinuousKernel
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Effort
from seqtheory.core.study import Panel, Series
from seqtheory.core.target import PREVIEW_TAIL, Filter, Horizon, KernelTarget, Target
from seqtheory.engine import registry
from seqtheory.engine.registry import Choice
from seqtheory.engine.snapshot import is_module
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.systems.hankel import Hankel
from seqtheory.numerics.tap_norms import spectral_norms, tap_norm, unit_of
from seqtheory.numerics.tensor_train import depth_for, known_corners, mode_spectrum, padded, spectra
from seqtheory.numerics.threads import one_blas_pool
from seqtheory.sequences.targets.measured import Kernel

HANKEL_VALUES = 32  # twice the default ladder of widths
TEMPORAL_ROWS = 256  # the dense SVD of the causal matrix takes the cube of this
MAX_ENTRIES = 2**18  # the spectra read the leading taps that hold at most this many numbers, to keep a report quick
WORTH_READING = 10  # more lags than the preview's are read if they cut the rest by this factor: an echo, not a tail
TOLERANCES = (1e-2, 1e-4, 1e-8)  # of the ranks that are drawn: rough, fine, and exact but for rounding
FLOOR = 1e-15  # of the largest singular value; an SVD in float64 resolves no less
CURVE_POINTS = 400  # of the memory curve: about one for each pixel
MARKED_POINTS = 64  # more markers would overlap


@dataclass(frozen=True, eq=False)
class Profile:
    """Spectra in descending order, in the target's units. A two-time kernel has only `temporal`.

    `memory[s]` is |rho(s)|, and `hankel` the leading singular values of the largest square section: sigma_{m+1} is what
    m states must miss. `unfoldings[k - 1]` holds the singular values of B_k, and `hosvd[K - 1]` the 2K mode-wise ones
    of the first 2^K lags. `temporal` holds those of the matrix that takes a window of inputs to its outputs.
    The spectra read `lags` lags, and the others hold at most the share `left_out` of the kernel's l2 norm.
    """

    temporal: Array
    memory: Array | None = None
    hankel: Array | None = None
    unfoldings: tuple[Array, ...] = ()
    hosvd: tuple[Array, ...] = ()
    lags: int | None = None
    left_out: float = 0.0

    @property
    def caveat(self) -> str:
        """A sentence, if enough is left out to show in a plot."""
        if self.left_out <= PREVIEW_TAIL:
            return ""
        return f"The spectra read {self.lags:,} lags, and leave out up to {self.left_out:.1%} of the kernel's l2 norm."

    def train_ranks(self, tolerance: float = 1e-8) -> list[int]:
        """The rank of each unfolding, up to a relative Frobenius error; a CNN needs the largest as its width."""
        return [int(np.count_nonzero(_tails(values) > tolerance * _tails(values)[0])) for values in self.unfoldings]

    def complexity(self, decay: Callable[[int], float] = lambda s: math.exp(-s)) -> float:
        """The survey's C_1: the least c with sqrt(sum_{i >= K+s} sigma_i^2) <= c decay(s), for all s and known K."""
        ratios = (
            tail / decay(s)
            for depth, values in enumerate(self.hosvd, 1)
            for s, tail in enumerate(_tails(values)[depth - 1 :])
            if tail > 10 * FLOOR * values[0]
        )
        return float(max(ratios, default=0.0))

    def panels(self) -> list[Panel]:
        """The profile as figures."""
        temporal = _spectrum("Temporal-product spectrum", self.temporal)
        if self.memory is None or self.hankel is None:
            return [temporal]
        ranks = [Series(f"to {t:g}", list(range(1, len(self.unfoldings) + 1)), self.train_ranks(t)) for t in TOLERANCES]
        return [
            _memory(self.memory),
            replace(_spectrum("Hankel spectrum", self.hankel), note=self.caveat),
            Panel("Tensor-train ranks", "bond", "rank", ranks, "linear", "linear"),
            _spectrum(f"HOSVD spectrum (C1 = {self.complexity():.3g} for exp(-s))", self.hosvd[-1]),
            temporal,
        ]


@one_blas_pool()
def profile(
    target: Choice | ArrayLike, horizon: Horizon = None, *, effort: Effort = "fast"
) -> Profile | NonlinearProfile:
    """The profile on `horizon` of a target, of a torch module, or of taps (lags,) or (lags, outputs, inputs).

    A filter that is not known to be linear has a `NonlinearProfile`, whose bounds are sampled with this `effort`.
    """
    is_choice = isinstance(target, Target | str | Mapping) or is_module(target)
    subject = registry.make("target", cast(Choice, target)) if is_choice else Kernel(np.asarray(target))
    if isinstance(subject, Filter) and not isinstance(subject, KernelTarget):
        return nonlinear_profile(subject, horizon, effort)
    found = profile_of_preview(long_preview(subject, subject.horizon(horizon, "l2")))
    if found is None:
        raise InputError(f"{subject.label} has no profile: that needs a filter or a two-time kernel.")
    return found


def long_preview(target: Target, horizon: Horizon) -> Arrays:
    """`Target.preview`, with a late echo if the spectra can hold it, and `rest`: the l2 norm of the other lags."""
    preview = target.preview(horizon)
    source, step = (target.sampled, target.dt) if isinstance(target, ContinuousKernel) else (target, 1.0)
    if not isinstance(source, KernelTarget) or "kernel" not in preview:
        return preview

    def rest(lags: int) -> float:
        return tap_norm(source.taps(horizon)[lags:], 2) if isinstance(horizon, int) else source.tail(lags, 2)[1]

    shown, most = len(preview["kernel"]), MAX_ENTRIES // preview["kernel"][0].size
    most = min(most, horizon) if isinstance(horizon, int) else most
    left = rest(shown)
    if most > shown and left > max(PREVIEW_TAIL * step * tap_norm(preview["kernel"], 2), WORTH_READING * rest(most)):
        return preview | {"kernel": source.taps(most) / step, "rest": np.array(rest(most) / step)}
    return preview | {"rest": np.array(left / step)}


def profile_of_preview(preview: Arrays) -> Profile | None:
    """The profile of what `Target.preview` gave; None if the target is not linear."""
    if "matrix" in preview:
        return Profile(np.linalg.svdvals(preview["matrix"]))
    if "kernel" not in preview:
        return None
    kernel, unit = preview["kernel"], unit_of(preview["kernel"])
    taps = kernel[: max(1, MAX_ENTRIES // kernel[0].size)] / unit
    depth, side = depth_for(len(taps)), (len(taps) + 1) // 2
    steps = min(len(taps), max(1, TEMPORAL_ROWS // max(taps.shape[1:])))
    # With its columns reversed, the causal matrix rho(t - s) is a Hankel matrix that starts with zeros.
    causal = Hankel(padded(taps[:steps][::-1], 2 * steps - 1)[::-1], steps, steps).dense()
    whole_depths = range(1, max(2, len(taps).bit_length()))
    rest = math.hypot(tap_norm(kernel[len(taps) :], 2), float(preview.get("rest", 0.0)))
    return Profile(
        lags=len(taps),
        left_out=rest and 1 / math.hypot(1, unit * tap_norm(taps, 2) / rest),
        temporal=unit * np.linalg.svdvals(causal),
        memory=spectral_norms(kernel),
        hankel=unit * Hankel(taps, side, side).svd(HANKEL_VALUES, iterations=1).values,
        unfoldings=tuple(unit * values for values in _by_bond(taps, depth)),
        hosvd=tuple(unit * mode_spectrum(taps[: 2**k], k) for k in whole_depths),
    )


def _by_bond(taps: Array, depth: int) -> list[Array]:
    """Where the taps end inside a row, a bond has two known corners; each bounds its singular values from below."""
    bonds: dict[int, Array] = {}
    for (k, _, _), values in zip(known_corners(len(taps), depth), spectra(taps, depth), strict=True):
        size = max(len(values), len(bonds.setdefault(k, values)))
        bonds[k] = np.maximum(padded(values, size), padded(bonds[k], size))
    return list(bonds.values())


def _tails(values: Array) -> Array:
    return np.hypot.accumulate(values[::-1])[::-1]


def _spectrum(title: str, values: Array) -> Panel:
    series = Series(
        "", list(range(1, len(values) + 1)), values.tolist(), "marked" if len(values) <= MARKED_POINTS else "line"
    )
    return Panel(title, "index", "singular value", [series], "linear", floor=FLOOR * float(values[0]) or None)


def _memory(memory: Array) -> Panel:
    starts = np.unique(np.geomspace(1, len(memory), CURVE_POINTS).astype(int)) - 1
    envelope = np.maximum.accumulate(memory[::-1])[::-1]
    tail = memory[::-1].cumsum()[::-1]
    series = [
        Series("largest tap from this lag on", (starts + 1).tolist(), envelope[starts].tolist(), "line"),
        Series("sum of the taps from this lag on", (starts + 1).tolist(), tail[starts].tolist(), "dashed"),
    ]
    return Panel("Memory decay", "1 + lag", "size", series, floor=FLOOR * float(envelope[0]) or None)
