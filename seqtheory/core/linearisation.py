"""A nonlinear recurrent model as a linear system, with a bound on what that leaves out."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from seqtheory.core.architecture import Budget
from seqtheory.core.capability import Capability
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.systems.state_space import System


class Linearisation(NamedTuple):
    """s(t) = W s(t-1) + U x(t) + E d(t) from s = 0, and y(t) = C s(t) + c, with (W, U, C) the `system`.

    E is lower triangular, and the remainder d_j(t) depends only on x(t), s(t-1) and the s_i(t) with i < j.
    """

    system: System
    E: Array
    remainder: Callable[[Array, float], Array]
    """From S and R, a bound on each |d_j(t)| while those s_i are within +-S_i and |x(t)| <= R."""
    rests: bool
    """Whether shrinking S and R by any factor shrinks the true bound by at least as much. Then d = 0 at rest."""
    offset: float
    """A bound on |c|."""
    level: Array
    """What the model adds to s to store it. Its rounding is relative to that sum."""
    log_growth: Callable[[float], float]
    """From T, a number L with |y(t)| <= exp(L) (1 + max |x|) for all t < T and all inputs."""


class HasLinearisation(Capability):
    """Some models of the architecture are nearly linear, which lets a norm enclose their error."""

    @abstractmethod
    def linearisation(self, budget: Budget, weights: Arrays) -> Linearisation | None:
        """It must be true for any weights, however large the remainder. None where there is none to give."""
