"""What the static bounds share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from seqtheory.core.bound import Bound
from seqtheory.core.function import POWERS
from seqtheory.core.problem import Problem


@dataclass(frozen=True)
class StaticBound(Bound, ABC):
    """Holds in the `norms` named, and so never in a plugin's."""

    norms: ClassVar[tuple[str, ...]] = tuple(POWERS)

    @abstractmethod
    def lacks(self, problem: Problem) -> str | None:
        """Which hypothesis on the target or the architecture fails, if any does."""

    def declines(self, problem: Problem) -> str | None:
        return self.lacks(problem) or (None if problem.norm in self.norms else f"holds in {', '.join(self.norms)} only")
