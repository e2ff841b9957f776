"""Studies: the charts that a named experiment adds to its report."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from seqtheory.core.component import Component
from seqtheory.core.model import Model
from seqtheory.core.problem import Problem
from seqtheory.numerics.arrays import Arrays

if TYPE_CHECKING:
    import pandas as pd

Scale = Literal["linear", "log"]


@dataclass(frozen=True)
class Series:
    """A curve of plain numbers, with an optional band. Series of one `group` (default: the label) share a colour.

    A `baseline` is always grey.
    """

    label: str
    x: Sequence[float]
    y: Sequence[float]
    style: Literal["marked", "line", "dashed", "dotted", "points", "baseline"] = "marked"
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None
    group: str | None = None


@dataclass(frozen=True)
class Panel:
    """One pair of axes. Values below `floor` are rounding, and are drawn on it. `note` is printed under the legend.

    With `from_zero`, a linear y axis reaches down to 0, so that small differences do not look large.
    """

    title: str
    xlabel: str
    ylabel: str
    series: Sequence[Series]
    xscale: Scale = "log"
    yscale: Scale = "log"
    floor: float | None = None
    note: str = ""
    from_zero: bool = False


@dataclass(frozen=True)
class Heatmap:
    """Positive values by row and column, coloured on a log scale; NaN marks an empty cell, and `floor` reads "≤"."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[float]]
    label: str
    floor: float = 0.0


@dataclass(frozen=True)
class Chart:
    """A figure as data, so that it is stored and redrawn without its study. The caption says what was found."""

    title: str
    caption: str
    panels: Sequence[Panel | Heatmap]

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Chart":
        """The inverse of `dataclasses.asdict`."""
        panels = [
            Panel(**p | {"series": [Series(**s) for s in p["series"]]}) if "series" in p else Heatmap(**p)
            for p in stored["panels"]
        ]
        return Chart(stored["title"], stored["caption"], panels)


class Trials(Protocol):
    """What a study may read: `seqtheory.Results`, holding the experiment's trials."""

    @property
    def table(self) -> "pd.DataFrame": ...

    def problem(self, trial: str) -> Problem: ...

    def fitted(self, trial: str) -> Model: ...

    def curves(self, trial: str) -> Arrays: ...


@dataclass(frozen=True)
class Study(Component, ABC):
    """Runs once, after an experiment's sweeps. It may measure the saved models further."""

    kind: ClassVar[str] = "study"

    @abstractmethod
    def charts(self, results: Trials) -> list[Chart]:
        """The study's figures. Rows whose status is not "ok" have no model."""
