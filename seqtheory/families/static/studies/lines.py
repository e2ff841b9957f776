"""From curves of trials to the lines of a chart."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np

from seqtheory.analysis.curves import Curve, Point, curves
from seqtheory.analysis.tables import banded
from seqtheory.core.study import Chart, Panel, Series, Trials
from seqtheory.engine.results import Results

Finding = tuple[Panel, str]
"""A panel, and what was measured in it."""


def finished(results: Trials) -> list[Curve]:
    """The curves that have points."""
    return [curve for curve in curves(cast(Results, results)) if curve.points]


def column(curve: Curve, name: str) -> Any:
    """A column that is the same all along the curve."""
    return curve.points[0].rows[0].get(name)


def on(among: Iterable[Curve], *targets: str) -> list[Curve]:
    """The curves whose target has one of these names."""
    return [curve for curve in among if column(curve, "target.name") in targets]


def units(point: Point) -> int:
    """The hidden units that a construction uses, or that training was given."""
    return point.rows[0].get("units") or math.prod(point.budget.values())


def errors(curve: Curve, label: str, x: Callable[[Point], float] = lambda point: point.x) -> Series:
    """The median over seeds, in a band from the best to the worst."""
    return banded(label, ((x(point), point.errors) for point in curve.points))


def bound(curve: Curve, name: str, label: str, group: str, x: Callable[[Point], float] = lambda p: p.x) -> Series:
    """One bound along the curve, where it says something."""
    points = [point for point in curve.points if point.rows[0].get(f"bound.{name}")]
    values = [point.rows[0][f"bound.{name}"] for point in points]
    return Series(label, [x(point) for point in points], values, "dashed", group=group)


def slope(series: Series, last: int = 0) -> float:
    """The slope on logarithmic axes, of all points or the `last` few; NaN without two positive values."""
    points = np.log([(x, y) for x, y in zip(series.x, series.y, strict=True) if y > 0][-last:]).reshape(-1, 2)
    return float(np.polyfit(points[:, 0], points[:, 1], 1)[0]) if len(set(points[:, 0])) > 1 else math.nan


def slopes(lines: Iterable[Series], last: int = 0) -> str:
    """Each line's slope, in words."""
    return ", ".join(f"{slope(series, last):.2f} ({series.label})" for series in lines)


def chart(title: str, findings: Sequence[Finding]) -> list[Chart]:
    """One chart of the panels that hold any points; none if there is no such panel."""
    drawn = [(panel, text) for panel, text in findings if any(series.x for series in panel.series)]
    return [Chart(title, " ".join(text for _, text in drawn), [panel for panel, _ in drawn])] if drawn else []
