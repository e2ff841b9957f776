"""What an architecture may tell the gradient solver, and the studies of trained models."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from seqtheory.core.architecture import Budget
from seqtheory.core.capability import Capability
from seqtheory.core.problem import Details
from seqtheory.core.target import Target
from seqtheory.numerics.arrays import Array, Arrays


class Untrainable(Capability):
    """Gradient descent has no meaning here. `untrainable` says why, as a clause: "its reservoir is fixed"."""

    untrainable: ClassVar[str]

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """A string on the class declares it. A parameter of that name does not."""
        if cls is not Untrainable or not dataclasses.is_dataclass(other):
            return NotImplemented
        is_field = any(field.name == "untrainable" for field in dataclasses.fields(other))
        return isinstance(getattr(other, "untrainable", None), str) and not is_field


class HasRecurrence(Capability):
    """A model carries a state from step to step."""

    recurrent: ClassVar[tuple[str, ...]]
    """The names of the tensors that act on the state."""

    @abstractmethod
    def poles(self, budget: Budget, weights: Arrays) -> Array:
        """The complex eigenvalues of one step, linearised at the zero state and input. |pole| < 1 forgets."""

    @abstractmethod
    def destabilised(self, budget: Budget, weights: Arrays, beta: float) -> Arrays:
        """`weights` with the recurrent tensors moved toward instability, no entry by more than `beta`."""


class HasTrainingFrame(Capability):
    """A random start suits other coordinates than the target's own."""

    @abstractmethod
    def training_frame(self, target: Target) -> tuple[Target, Callable[[Arrays], Arrays]]:
        """The target in those coordinates, and the map that takes weights trained there back to `target`."""


class HasDiagnostics(Capability):
    """There is more to say of a model than its error."""

    @abstractmethod
    def diagnostic_columns(self, target: Target, weights: Arrays) -> Details:
        """Extra columns of the results table, for these weights on the target's inputs."""
