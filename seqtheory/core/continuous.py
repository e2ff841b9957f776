"""Linear targets of continuous time, and the discrete problem that sampling makes of them."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from seqtheory.core.component import Positive
from seqtheory.core.errors import InputError
from seqtheory.core.expansion import Expansion
from seqtheory.core.target import MAX_LAGS, Horizon, KernelTarget, Signature, Target
from seqtheory.families.continuous.regularity import Regularity, regularity_of
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.blocks import slices
from seqtheory.numerics.quadrature import resolve
from seqtheory.numerics.tap_norms import Interval

_STEPS_AT_ONCE = 2**15  # Steps integrated together: 3 MB of values for each channel.


@dataclass(frozen=True)
class ContinuousKernel(Target):
    """y(t) = integral kernel(u) x(t-u) du over u >= 0. A subclass needs only `kernel`.

    Errors are integrals up to `duration`, or over all time if it is None. Models are built and bounds are proven on
    steps of length `dt`, and the table's horizon counts those steps.
    """

    domain: ClassVar[str] = "continuous"
    default_norm: ClassVar[str] = "l1"

    dt: Annotated[float, Field(ge=1e-12, le=1e12)] = field(default=0.01, kw_only=True)
    duration: Positive | None = field(default=None, kw_only=True)

    @abstractmethod
    def kernel(self, t: Array) -> Array:
        """The kernel at times t >= 0: (len(t),) or (len(t), outputs, inputs)."""

    def tail(self, start: float) -> tuple[float, float]:
        """A proven under- and overestimate of the integral of the kernel's spectral norm from `start` on."""
        return 0.0, math.inf

    def step_expansion(self, start: int, stop: float) -> Expansion | None:
        """The expansion of the integrals over steps, if one is known. With it, lower bounds see a slow tail."""
        return None

    def at(self, t: Array) -> Array:
        """`kernel(t)` as finite float64 of shape (len(t), outputs, inputs)."""
        return checked_values(self.label, t, self.kernel(t))

    @cached_property
    def regularity(self) -> Regularity | None:
        """Numerical estimates of alpha, beta and gamma; None if the kernel does not decay exponentially."""
        return regularity_of(self.at, self.dt, self.duration or math.inf)

    @cached_property
    def sampled(self) -> "Sampled":
        """The discrete kernel that inputs held constant over each step see."""
        return Sampled(self)

    @cached_property
    def signature(self) -> Signature:
        _, outputs, inputs = self.at(np.zeros(1)).shape
        return Signature(inputs, outputs)

    def sample(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        return self.sampled.sample(rng, batch, length)

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        return self.sampled.horizon(requested, norm)

    def preview(self, horizon: Horizon) -> Arrays:
        return {"kernel": self.sampled.preview(horizon)["kernel"] / self.dt, "dt": np.array(self.dt)}


@dataclass(frozen=True)
class Sampled(KernelTarget):
    """A continuous-time kernel under a zero-order hold: tap s is its integral from s dt to (s+1) dt."""

    base: ContinuousKernel

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": {"name": cls.name, "base": {"name": "gaussian_bump", "dt": 0.25}}}

    def kernel(self, lags: Array) -> Array:
        taps = np.zeros((len(lags), self.base.signature.outputs, self.base.signature.inputs))
        for block in slices(len(lags), _STEPS_AT_ONCE):
            starts, widths = lags[block] * self.base.dt, np.full(len(lags[block]), self.base.dt)
            pieces = resolve(self.base.at, starts, widths, rtol=1e-12, atol=1e-290)  # Subnormals never converge.
            np.add.at(taps[block], pieces.owners, pieces.integrals())
        return taps

    def tail(self, start: int, p: int) -> tuple[float, float]:
        rank = min(self.base.signature.channels) if p == 2 else 1
        known = Interval(0.0, self.base.tail(start * self.base.dt)[1] * math.sqrt(rank))
        expansion = self.expansion(start, math.inf) if known.high < math.inf else None
        return known.met(expansion.modes.norm(p).widened(expansion.remainder(p))) if expansion else known

    def expansion(self, start: int, stop: float) -> Expansion | None:
        return self.base.step_expansion(start, stop)

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        base = self.base
        if requested is None and base.duration:
            requested = round(base.duration / base.dt)
            if not math.isclose(requested * base.dt, base.duration) or requested > MAX_LAGS:
                raise InputError(f"{base.label}: the duration must be 1 to {MAX_LAGS:,} whole steps of dt={base.dt:g}.")
        if base.duration and (requested == "all" or int(requested or 0) * base.dt > base.duration * (1 + 1e-9)):
            raise InputError(f"horizon={requested} steps of dt={base.dt:g} is past the duration of {base.label}.")
        if requested in (None, "all") and not math.isfinite(base.tail(0.0)[1]):
            raise InputError(f"{base.label} has no proven, integrable tail. Give it a duration, and no horizon.")
        return super().horizon(requested, norm)

    def preview(self, horizon: Horizon) -> Arrays:
        return super().preview(horizon) | {"dt": np.array(self.base.dt)}


def checked_values(label: str, t: Array, returned: object) -> Array:
    """What a kernel returned for the times `t`, as finite float64 of shape (len(t), outputs, inputs)."""
    values = np.asarray(returned)
    if values.ndim not in (1, 3) or len(values) != len(t) or values.dtype.kind not in "biuf":
        raise InputError(
            f"{label}: the kernel gave {values.dtype} of shape {values.shape} for {len(t)} times; expected real "
            "numbers of shape (times,) or (times, outputs, inputs)."
        )
    values = (values[:, None, None] if values.ndim == 1 else values).astype(np.float64, copy=False)
    for row in np.argwhere(~np.isfinite(values))[:1, 0]:
        raise InputError(f"{label}: the kernel is NaN or infinite at t = {t[row]:g}.")
    return values
