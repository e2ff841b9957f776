"""A problem, and the base of everything that works on one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from seqtheory.core.architecture import Architecture, Budget
from seqtheory.core.component import Component
from seqtheory.core.model import Model
from seqtheory.core.target import Horizon, Target
from seqtheory.numerics.arrays import Arrays

Effort = Literal["fast", "standard", "tight"]
Details = dict[str, float | int | str | bool | None]
"""Extra columns of the results table."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Approximate `target` by `architecture`, in the norm named `norm`, on `horizon`."""

    target: Target
    architecture: Architecture
    norm: str
    horizon: Horizon
    effort: Effort = "standard"
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def shared[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, once for this problem: how a solver, a norm and the bounds share one factorisation."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def forget(self) -> None:
        """Free what `shared` holds."""
        self._shared.clear()

    def model(self, budget: Budget, weights: Arrays) -> Model:
        """The model of this problem with the given weights."""
        return Model(self.architecture, budget, self.target.signature, weights, self.target.units)


@dataclass(frozen=True)
class Method(Component, ABC):
    """A solver, norm or bound. It asks for capabilities, never for names, and declines with a reason.

    A user may name a `family` ("construct", "l2") and gets its member of highest `priority` that does not decline.
    """

    family: ClassVar[str]
    priority: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not hasattr(cls, "family") and ABC not in cls.__bases__:
            cls.family = cls.name

    @abstractmethod
    def declines(self, problem: Problem) -> str | None:
        """Why this does not apply, as a clause ("needs a target with a kernel"); None if it does. Must be quick."""
