"""The capability of a filter that is a finite Volterra series."""

from abc import abstractmethod
from functools import reduce

import numpy as np

from seqtheory.core.capability import Capability
from seqtheory.numerics.arrays import Array


class HasVolterra(Capability):
    """y(t) = sum_p sum_s h_p(s_1..s_p) x(t-s_1)...x(t-s_p), with one input and one output.

    The other two methods may be called only where `volterra_order` is not None.
    """

    @abstractmethod
    def volterra_order(self) -> int | None:
        """The highest order p; None if, with these parameters, the target is no such series."""

    @abstractmethod
    def volterra_kernel(self, order: int, lags: int) -> Array:
        """The symmetric h_order on lags 0..lags-1, of shape (lags,) * order. Order 0 is the constant."""

    @abstractmethod
    def volterra_mass(self, order: int, lags: int, amplitude: float) -> Array:
        """For each s < lags, amplitude^order times the sum of |h_order| over the terms whose largest lag is s.

        Needs order >= 1. The product may be an ordinary number where its two factors overflow and underflow.
        """


def amplified(values: Array, amplitude: float, order: int) -> Array:
    """values amplitude^order, one factor at a time, so that the power alone cannot overflow."""
    return reduce(np.multiply, [amplitude] * order, values)
