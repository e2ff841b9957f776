"""Any scalar kernel, with several inputs and outputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqtheory.core.component import Natural
from seqtheory.core.errors import InputError
from seqtheory.core.expansion import Expansion, HasExpansion
from seqtheory.core.target import KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import tap_norm
from seqtheory.sequences.targets.finite import Channels
from seqtheory.sequences.targets.kernels import PowerLaw


@dataclass(frozen=True)
class Multichannel(KernelTarget):
    """rho(s) = base(s) G: a scalar kernel times a random outputs x inputs matrix of spectral norm 1."""

    base: KernelTarget = PowerLaw()
    inputs: Channels = 2
    outputs: Channels = 2
    seed: Natural = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.base.signature.channels != (1, 1):
            raise InputError(f"target {self.name}: the base {self.base.label} must have one input and one output.")

    @cached_property
    def gain(self) -> Array:
        """G, of shape (1, outputs, inputs)."""
        matrix = np.random.default_rng(self.seed).standard_normal((1, self.outputs, self.inputs))
        return matrix / tap_norm(matrix, 1)

    @property
    def known_lags(self) -> int | None:
        return self.base.known_lags

    def kernel(self, lags: Array) -> Array:
        return self.base.at(lags) * self.gain

    def tail(self, start: int, p: int) -> tuple[float, float]:
        under, over = self.base.tail(start, p)
        return under * tap_norm(self.gain, p), over * tap_norm(self.gain, p)

    def expansion(self, start: int, stop: float) -> Expansion | None:
        scalar = self.base.expansion(start, stop) if isinstance(self.base, HasExpansion) else None
        if scalar is None:
            return None
        modes = scalar.modes._replace(residues=scalar.modes.residues * self.gain)
        return Expansion(modes, scalar.l1, scalar.l2 * tap_norm(self.gain, 2))
