"""The standard charts of a task: its brackets, and its architectures at equal parameter counts."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from seqtheory.analysis.curves import Curve, brackets, families, grouped, labels
from seqtheory.analysis.rates import rate_of
from seqtheory.core.study import Chart, Panel, Series
from seqtheory.engine.results import Results

MAX_PANELS = 11
MAX_CURVES = 8


def bracket_chart(same_task: Sequence[Curve], results: Results) -> Chart:
    """A panel for each architecture and choice of its fixed axes, then one that compares them all."""
    task, groups = same_task[0].task, families(same_task)
    shown = sorted(groups, key=lambda family: -len(brackets(family)))[:MAX_PANELS]
    panels = [_bracket_panel(family, results) for family in groups if family in shown]
    if len(groups) > 1:
        panels.append(_comparison_panel(same_task))
    points = [point for curve in same_task for point in curve.points]
    notes = []
    if any(point.lower is not None for point in points):
        notes.append("The best possible error lies in the shaded bracket, between a proof and a model that was saved.")
    if any(len(point.rows) > 1 for point in points):
        notes.append("With several seeds a curve is their median, and its band runs from the best to the worst.")
    if floor := max((point.floor for point in points), default=0):
        notes.append(f"Errors below the numerical floor, up to {floor:.1g} here, are rounding and are drawn on it.")
    if len(shown) < len(groups):
        notes.append(f"{len(groups) - len(shown)} more brackets are in the table.")
    return Chart(str(task), " ".join(notes), panels)


def _values(values: Sequence[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def _floor(curves: Sequence[Curve]) -> float | None:
    """One level for a panel: the floor of the points that are at theirs, else the least."""
    points = [point for curve in curves for point in curve.points]
    reached = [point.floor for point in points if point.error <= point.floor]
    return min(reached or [point.floor for point in points]) or None


def _bracket_panel(family: Sequence[Curve], results: Results) -> Panel:
    first, bracket = family[0], brackets(family)
    rows = [row for curve in family for point in curve.points for row in point.rows]
    x = [b.x for b in bracket]
    series = []
    if any(b.lower is not None for b in bracket):
        lower = _values([b.lower for b in bracket])
        sources = ", ".join(sorted({row["lower_source"] for row in rows if row["lower"]}))
        label = f"lower bound ({sources})" if sources else "lower bound"
        series.append(Series(label, x, lower, "dashed", lower, _values([b.achieved for b in bracket]), "bracket"))
    lead = min(family, key=lambda curve: (curve.is_trained, curve.points[-1].error))
    for curve, label in list(zip(family, labels(family), strict=True))[:MAX_CURVES]:
        series.append(_error_series(curve, label, "bracket" if curve is lead and not lead.is_trained else label))
    series += _theory(lead, results)
    if rate := rate_of(lead):
        m = np.geomspace(rate.budgets[0], rate.budgets[-1], 40)
        label = f"fit {rate.law}, c = {rate.c:.3g} ± {rate.high - rate.c:.2g}"
        series.append(Series(label, m.tolist(), rate(m).tolist(), "dotted"))
    return Panel(first.family, first.axis, f"{first.task.norm} error", series, floor=_floor(family))


def _error_series(curve: Curve, label: str, group: str) -> Series:
    points = curve.points
    seeds = max(len(point.rows) for point in points)
    notes = [f"{seeds} seeds"] * (seeds > 1) + [f"{len(curve.diverged)} diverged"] * bool(curve.diverged)
    if any(row["from_below"] for point in points for row in point.rows):
        notes.append("estimate from below")
    low = high = None
    if seeds > 1:
        low, high = [min(point.errors) for point in points], [max(point.errors) for point in points]
    name = f"{label} ({', '.join(notes)})" if notes else label
    return Series(name, [point.x for point in points], [point.error for point in points], "marked", low, high, group)


def _theory(curve: Curve, results: Results) -> Iterator[Series]:
    """The best upper bound, bounds that ask to be drawn, and guides, whose level is set by the first error."""
    points = curve.points
    x = [point.x for point in points]
    if sources := sorted({point.rows[0]["upper_source"] for point in points if point.upper is not None}):
        yield Series(f"upper bound ({', '.join(sources)})", x, _values([point.upper for point in points]), "dotted")
    stored = [results.records[point.rows[0]["trial"]]["bounds"] for point in points]
    for name, bound in stored[0].items():
        values = np.array(_values([bounds.get(name, {}).get("value") for bounds in stored]))
        anchor = next((p.error / value for p, value in zip(points, values, strict=True) if value > 0), None)
        if anchor is not None and bound["side"] == "guide":
            yield Series(f"slope of {bound['source']} (no bound)", x, (anchor * values).tolist(), "dotted")
        elif anchor is not None and bound["always_drawn"]:
            yield Series(f"{bound['side']} bound {bound['source']}", x, values.tolist(), "dotted")


def _comparison_panel(same_task: Sequence[Curve]) -> Panel:
    """For each architecture and solver, the budgets that no smaller one beats. Constructions show their bracket."""
    series = []
    finished = [curve for curve in same_task if curve.points]
    several = len({curve.solver for curve in finished}) > 1
    for (architecture, solver), curves in grouped(finished, lambda c: (c.architecture, c.solver)).items():
        points = sorted((point for curve in curves for point in curve.points), key=lambda p: (p.parameters, p.error))
        front = points[:1]
        for point in points:
            if point.parameters > front[-1].parameters and point.error <= front[-1].error * 1.001 + point.floor:
                front.append(point)
        label = f"{architecture}, {solver}" if several else architecture
        errors, lower = [point.error for point in front], _values([point.lower for point in front])
        low, high = (None, None) if curves[0].is_trained else (lower, errors)
        series.append(Series(label, [point.parameters for point in front], errors, "marked", low, high))
    ylabel = f"{same_task[0].task.norm} error"
    return Panel("at equal parameter counts", "parameters", ylabel, series[: 2 * MAX_CURVES], floor=_floor(finished))
