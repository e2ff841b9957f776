"""A delay whose inputs carry one bit each."""

from dataclasses import dataclass

from seqtheory.core.laws import Binary, InputLaw
from seqtheory.sequences.targets.finite import Delay
from seqtheory.sequences.targets.kernels import Lag


@dataclass(frozen=True)
class BinaryDelay(Delay):
    """y(t) = x(t - lag) for inputs of -1 and 1: `lag` bits of state are needed, in however few numbers."""

    lag: Lag = 8

    @property
    def law(self) -> InputLaw:
        return Binary()
