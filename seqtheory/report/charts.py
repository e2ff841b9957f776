"""The standard charts of a task: its brackets, and its architectures at equal sizes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from seqtheory.analysis.claims import confidence_text, lower_label
from seqtheory.analysis.curves import (
    Constant,
    Curve,
    Task,
    asks_states,
    best_constant,
    brackets,
    families,
    labelled,
    protocols,
)
from seqtheory.analysis.points import Point, Unit, confidence_of, grouped
from seqtheory.analysis.rates import rate_of
from seqtheory.analysis.significance import yardstick
from seqtheory.core.rounding import BITS
from seqtheory.core.study import Chart, Panel, Scale, Series
from seqtheory.engine.results import Results

MAX_PANELS = 11  # With the comparison, four rows of three.
MAX_CURVES = 8  # There are ten colours, and bounds need some.
FIT_POINTS = 40  # Enough for a fitted law to look smooth.
PLATEAU = 1.001  # A larger model that only matches a smaller one is still drawn, so that a plateau shows.


def bracket_chart(same_task: Sequence[Curve], results: Results) -> Chart:
    """A panel for each architecture and choice of its fixed axes, then those that compare them all."""
    task, groups = same_task[0].task, families(same_task)
    constant = best_constant(same_task)
    # One model without a bound is no bracket. The comparison shows it.
    framed = [f for f in groups if not f[0].is_measured or len(groups) == 1 or any(b.lower for b in brackets(f))]
    shown = sorted(framed, key=lambda family: -len(brackets(family)))[:MAX_PANELS]
    panels = [_bracket_panel(family, constant, results) for family in groups if family in shown]
    if len(groups) > 1:
        panels.append(_comparison_panel(same_task, constant, "parameters"))
    if len(groups) > 1 and asks_states(same_task):
        declared = [replace(curve, points=[p for p in curve.points if p.states is not None]) for curve in same_task]
        panels.append(_comparison_panel([curve for curve in declared if curve.points], constant, "states"))
    points = [point for curve in same_task for point in curve.points]
    notes = []
    if any(point.lower is not None for point in points):
        notes.append("The best possible error lies in the hatched bracket, between a bound and a model that was saved.")
    if confidence := confidence_text(confidence_of(points)):
        notes.append(f"A lower bound that rests on random draws holds with {confidence}, each on its own.")
    if any(len(point.rows) > 1 for point in points):
        notes.append("With several seeds a curve is their median, and its band runs from the best to the worst.")
    if any(point.extrapolation for point in points):
        notes.append("An extrapolated model is scored on longer sequences than it was trained on.")
    if floor := max((point.floor for point in points), default=0):
        notes.append(f"Errors below the numerical floor, up to {floor:.1g} here, are rounding and are drawn on it.")
    if len(shown) < len(framed):
        notes.append(f"{len(framed) - len(shown)} more brackets are in the table.")
    return Chart(str(task), " ".join(notes), panels)


def _values(values: Sequence[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def floor_of(points: Sequence[Point]) -> float | None:
    """One level for a panel: the floor of the points that are at theirs, else the least."""
    reached = [point.floor for point in points if point.at_floor]
    return min(reached or [point.floor for point in points]) or None


def _bracket_panel(family: Sequence[Curve], constant: Constant | None, results: Results) -> Panel:
    first, bracket = family[0], brackets(family)
    points = [point for curve in family for point in curve.points]
    x = [b.x for b in bracket]
    series = []
    if any(b.lower is not None for b in bracket):
        lower = _values([b.lower for b in bracket])
        label = lower_label(points, "hatched: bracket")
        series.append(Series(label, x, lower, "dashed", lower, _values([b.achieved for b in bracket]), "bracket"))
    measure = yardstick([curve.points[-1] for curve in family])
    scores = measure.scores if measure else [0.0] * len(family)
    lead, _ = min(zip(family, scores, strict=True), key=lambda pair: (pair[0].is_trained, pair[1]))
    notes, fitted = protocols(family), []
    if first.is_measured and any(point.lower for point in points):
        notes.append("The bound is that of the declared state, and binds this model only if the declaration is true.")
    for curve, label in labelled(family)[:MAX_CURVES]:
        group = "bracket" if curve is lead and not lead.is_trained else label
        series.append(error_series(label, curve.points, [p.x for p in curve.points], len(curve.diverged), group))
        if curve is lead and (rate := rate_of(lead)):
            m = np.geomspace(rate.budgets[0], rate.budgets[-1], FIT_POINTS)
            name = f"fit to {lead.solver}: {rate.law}, c≈{rate.c:.3g} ({rate.low:.3g} to {rate.high:.3g})"
            fitted = [Series(name, m.tolist(), rate(m).tolist(), "dotted", group=group)]
            notes += [f"The fit is to {label}."] * (label != lead.solver)  # Too long for the legend.
    series += [*fitted, *_theory(lead, results)]
    series += _constant(constant, x)
    return error_panel(first.family, first.axis, first.task, series, points, notes)


def error_panel(
    title: str, xlabel: str, task: Task, series: Sequence[Series], points: Sequence[Point], notes: Sequence[str]
) -> Panel:
    """Errors on logarithmic axes, but for what may be 0: a rate of mistakes, or a number of states."""
    xscale: Scale = "log" if all(x > 0 for each in series for x in each.x) else "linear"
    yscale: Scale = "linear" if task.is_rate else "log"
    return Panel(title, xlabel, task.quantity, series, xscale, yscale, floor_of(points), "\n".join(notes), task.is_rate)


def error_series(
    label: str, points: Sequence[Point], x: Sequence[float], diverged: int = 0, group: str | None = None
) -> Series:
    """The medians, in a band from the best seed to the worst."""
    counts = sorted({len(point.rows) for point in points})
    notes = []
    low = high = None
    if counts[-1] > 1:
        notes.append("band: " + f"{counts[0]} to " * (len(counts) > 1) + f"{counts[-1]} seeds")
        low, high = [min(point.errors) for point in points], [max(point.errors) for point in points]
    elif len(intervals := [point.interval for point in points if point.interval]) == len(points):
        notes.append("band: 95% interval")
        low, high = [ends[0] for ends in intervals], [ends[1] for ends in intervals]
    notes += [f"{diverged} diverged"] * bool(diverged)
    notes += ["estimate from below"] * any(point.from_below for point in points)
    notes += ["extrapolated"] * any(point.extrapolation for point in points)
    name = f"{label} ({', '.join(notes)})" if notes else label
    return Series(name, x, [point.error for point in points], "marked", low, high, group)


def _constant(constant: Constant | None, x: Sequence[float]) -> list[Series]:
    ends = sorted({min(x), max(x)})
    return [Series("best constant predictor", ends, [constant.error] * len(ends), "baseline")] if constant else []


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


def _comparison_panel(same_task: Sequence[Curve], constant: Constant | None, unit: Unit) -> Panel:
    """For each architecture and solver, the models that score better than all smaller ones; without scores, each curve.

    Against states, each line has its points' lower bounds beneath it. A bound holds for a shape, and so says nothing
    of a number of parameters.
    """
    drawn: list[tuple[str, list[Point]]] = []
    for alike in grouped(
        labelled(same_task), lambda pair: (pair[0].architecture, pair[0].made, _bits(pair[0]))
    ).values():
        points = [point for curve, _ in alike for point in curve.points]
        if measure := yardstick(points):
            first = alike[0][0]
            name = ", ".join(filter(None, [first.architecture, first.made, _bits(first)]))
            lines = [(name, _front(points, measure.scores, unit))]
        else:
            lines = [(f"{c.family}, {c.made if label == c.solver else label}", list(c.points)) for c, label in alike]
        drawn += lines
    drawn, notes = drawn[: 2 * MAX_CURVES], protocols(same_task)
    series = [error_series(name, line, [point.size(unit) for point in line], group=name) for name, line in drawn]
    bounded = [(name, line) for name, line in drawn if unit == "states" and any(point.lower for point in line)]
    for name, line in bounded:
        sizes, lower = [point.size(unit) for point in line], _values([point.lower for point in line])
        series.append(Series("", sizes, lower, "dashed", group=name))
    if bounded:
        notes.insert(0, f"Dashed: each shape's {lower_label([point for _, line in bounded for point in line])}.")
    series += _constant(constant, [x for each in series for x in each.x])
    title = "at equal parameter counts" if unit == "parameters" else "at equal numbers of states"
    return error_panel(title, unit, same_task[0].task, series, [p for curve in same_task for p in curve.points], notes)


def _bits(curve: Curve) -> str | None:
    """How its state is rounded, if it is."""
    if curve.axis == BITS:
        return "the best of its bits"
    return next((f"bits {value}" for axis, value in curve.fixed if axis == BITS), None)


def _front(points: Sequence[Point], scores: Sequence[float], unit: Unit) -> list[Point]:
    """By size, the points whose score no smaller one beats by more than rounding."""
    front, best = [], math.inf
    for size in sorted({point.size(unit) for point in points}):
        score, k = min((scores[k], k) for k, point in enumerate(points) if point.size(unit) == size)
        if score <= best * PLATEAU + points[k].floor:
            front.append(points[k])
            best = score
    return front
