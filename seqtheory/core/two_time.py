"""Linear maps from one finite sequence to a later one: what an encoder-decoder approximates."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from seqtheory.core.errors import InputError
from seqtheory.core.target import Horizon, Signature, Target
from seqtheory.numerics.arrays import Array, Arrays

MAX_STEPS = 1024  # an SVD of this size takes about a second, and the bounds need many


@dataclass(frozen=True)
class TwoTimeTarget(Target):
    """y(t) = sum_s R[t, s] x(-s), under white unit-variance input. Lag s = 0 is the last input read."""

    domain: ClassVar[str] = "two_time"

    @abstractmethod
    def kernel(self) -> Array:
        """R, of shape (output steps, input steps)."""

    @cached_property
    def matrix(self) -> Array:
        """`kernel()`, checked, as float64."""
        R = np.asarray(self.kernel())
        if R.ndim != 2 or R.dtype.kind not in "biuf" or not all(1 <= size <= MAX_STEPS for size in R.shape):
            raise InputError(
                f"{self.label}: the kernel is {R.dtype} of shape {R.shape}; "
                f"expected a real matrix with 1 to {MAX_STEPS} rows and columns."
            )
        if not np.isfinite(R).all():
            raise InputError(f"{self.label}: the kernel holds NaN or infinity.")
        return R.astype(np.float64)

    @property
    def signature(self) -> Signature:
        return Signature(1, 1, len(self.matrix))

    def respond(self, x: Array) -> Array:
        """(batch, input steps, 1), oldest first, to (batch, output steps, 1)."""
        return apply(self.matrix, x)

    def sample(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        x = rng.standard_normal((batch, self.matrix.shape[1], 1))
        return x, self.respond(x)

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        steps = self.matrix.shape[1]
        if requested not in (None, "all", steps):
            raise InputError(f"horizon={requested}: {self.label} reads exactly {steps} inputs. Leave the horizon out.")
        return None

    def preview(self, horizon: Horizon) -> Arrays:
        return {"matrix": self.matrix}


def apply(R: Array, x: Array) -> Array:
    """The two-time kernel R on inputs (batch, input steps, 1), oldest first."""
    return (x[:, ::-1, 0] @ R.T)[..., None]
