"""What a kernel target proves about its far lags, so that errors over all lags can be enclosed tightly."""

from abc import abstractmethod
from typing import NamedTuple

from seqtheory.core.capability import Capability
from seqtheory.numerics.systems.modes import Modes


class Expansion(NamedTuple):
    """kernel(start + s) = modes(s) + r(s), where the remainder r has norms at most `l1` and `l2`."""

    modes: Modes
    l1: float = 0.0
    l2: float = 0.0

    def remainder(self, p: int) -> float:
        """The bound on the remainder's lp norm."""
        return self.l1 if p == 1 else self.l2


class HasExpansion(Capability):
    """A kernel that is a sum of exponentials from some lag on, up to a proven remainder."""

    @abstractmethod
    def expansion(self, start: int, stop: float) -> Expansion | None:
        """The expansion on lags start <= s < stop, where `stop` may be infinite; None if `start` is too early."""
