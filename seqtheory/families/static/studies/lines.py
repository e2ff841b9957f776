"""From curves of trials to the lines of a chart."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from seqtheory.analysis.curves import Curve
from seqtheory.analysis.points import Point
from seqtheory.analysis.tables import banded, mean_slope, training
from seqtheory.core.study import Chart, Panel, Series

Finding = tuple[Panel, str]
"""A panel, and what was measured in it."""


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


def panel(title: str, xlabel: str, drawn: Sequence[Curve], series: Sequence[Series], **scales: Any) -> Panel:
    """A panel of errors, which names the norm of the `drawn` curves and how they were trained."""
    norms = " or ".join(sorted({curve.task.norm for curve in drawn}))
    return Panel(title, xlabel, f"{norms} error", series, note=training(drawn), **scales)


def slopes(lines: Iterable[Series], last: int = 0) -> str:
    """Each line's mean slope, over all points or the `last` few, in words."""
    found = [(mean_slope(line.x[-last:], line.y[-last:]), line.label) for line in lines]
    return ", ".join(f"{slope:.2f} ({label})" for slope, label in found if math.isfinite(slope)) or "not measured"


def largest_share(among: Iterable[Curve], name: str) -> str:
    """The largest error over the upper bound `name`, in words."""
    rows = (row for curve in among for point in curve.points for row in point.rows)
    shares = [row["error"] / row[f"bound.{name}"] for row in rows if row.get(f"bound.{name}")]
    return f"the errors found reach {max(shares):.2f} of the bound" if shares else "the bound does not apply"


def chart(title: str, findings: Sequence[Finding]) -> list[Chart]:
    """One chart of the panels that hold any points; none if there is no such panel."""
    drawn = [(panel, text) for panel, text in findings if any(series.x for series in panel.series)]
    return [Chart(title, " ".join(text for _, text in drawn if text), [panel for panel, _ in drawn])] if drawn else []
