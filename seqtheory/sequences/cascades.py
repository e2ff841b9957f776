"""The capabilities of a filter that is a kernel in series with a monotone function, which acts on each channel."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from seqtheory.core.capability import Capability
from seqtheory.core.target import KernelTarget
from seqtheory.numerics.arrays import Array


class WienerForm(NamedTuple):
    """y = f(linear * x), for a nondecreasing f."""

    linear: KernelTarget
    f: Callable[[Array], Array]


class HammersteinForm(NamedTuple):
    """y = linear * f(x), where f is continuous and strictly monotone on `interval`, a part of the law's range."""

    linear: KernelTarget
    f: Callable[[Array], Array]
    interval: tuple[float, float]


class HasWienerForm(Capability):
    """A kernel, and then a nondecreasing function."""

    @abstractmethod
    def wiener_form(self) -> WienerForm | None:
        """None if, with these parameters, the target has no such form."""


class HasHammersteinForm(Capability):
    """A function that is monotone on some of the inputs, and then a kernel."""

    @abstractmethod
    def hammerstein_form(self) -> HammersteinForm | None:
        """None if, with these parameters, the target has no such form."""
