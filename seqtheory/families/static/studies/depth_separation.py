"""Functions that depth makes cheap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from seqtheory.analysis.curves import Curve
from seqtheory.analysis.points import grouped
from seqtheory.analysis.tables import banded, maker, training, tuned
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.families.static.studies import lines
from seqtheory.families.static.studies.lines import Finding

UNITS = "hidden units"
ABOUT_TRAINING = "A trained curve is about gradient descent: it shows what that optimiser found, not what depth allows."


@dataclass(frozen=True)
class DepthSeparation(Study):
    """Shallow networks against the tent map and its bound S4, counts of pieces, and radial functions."""

    revision: ClassVar[int] = 3

    def charts(self, results: Trials) -> list[Chart]:
        found = [part for curve in tuned(results, by_optimiser=True) for part in _by_depth(curve)]
        tents = lines.on(found, "tent")
        composed = [curve for curve in tents if curve.method == "tent_composition"]
        shallow = [curve for curve in tents if curve not in composed]
        radial = grouped(lines.on(found, "radial", "daniely"), lambda curve: curve.task.target)
        findings = [_tent(shallow), _pieces(composed, shallow), *(_radial(*item) for item in radial.items())]
        charts = lines.chart("The power of depth", findings)
        if not any(curve.is_trained for curve in found):
            return charts
        return [replace(chart, caption=f"{chart.caption} {ABOUT_TRAINING}") for chart in charts]


def _by_depth(curve: Curve) -> list[Curve]:
    """Curves of one depth each. Given a single width, a curve runs along the depth instead."""
    if curve.axis != "depth":
        return [curve]
    return [
        replace(curve, axis="width", fixed=(("depth", point.x),), points=[replace(point, x=point.budget["width"])])
        for point in curve.points
    ]


def _label(curve: Curve) -> str:
    return f"{maker(curve)}, depth {lines.column(curve, 'depth')}"


def _ends(series: Sequence[Series], size: str) -> str:
    return ", ".join(f"{each.y[-1]:.2g} ({each.label}, {size.format(each.x[-1])})" for each in series)


def _tent(shallow: Sequence[Curve]) -> Finding:
    trained = [curve for curve in shallow if curve.is_trained]
    measured = [lines.errors(curve, _label(curve)) for curve in shallow]
    series = [*measured]
    for depth, alike in grouped(shallow, lambda curve: lines.column(curve, "depth")).items():
        longest = max(alike, key=lambda curve: len(curve.points))
        bound = lines.bound(longest, "sawtooth_lower", f"S4, depth {depth}", _label(longest))
        series += [bound] if bound.x else []
    ratios = [min(point.errors) / point.lower for curve in trained for point in curve.points if point.lower]
    title = f"The tent map, composed {lines.column(shallow[0], 'target.folds')} times" if shallow else ""
    panel = lines.panel(title, "width", shallow, series, yscale="linear")
    text = f"On the tent map the errors end at {_ends(measured, 'width {}')}."
    if ratios:
        text += f" Where S4 is positive, the nearest trained seed is {min(ratios):.2f} times it."
    return panel, text


def _pieces(composed: Sequence[Curve], shallow: Sequence[Curve]) -> Finding:
    deep = sorted((point for curve in composed for point in curve.points), key=lines.units)
    counts = Series("tent composition", list(map(lines.units, deep)), [point.rows[0]["pieces"] for point in deep])
    trained = [curve for curve in shallow if curve.is_trained]
    series, sentences = [counts], []
    for curve in trained:
        pieces = ((lines.units(point), [row["pieces"] for row in point.rows]) for point in curve.points)
        series.append(banded(_label(curve), pieces))
    if trained:
        most = max(row["pieces"] for curve in trained for point in curve.points for row in point.rows)
        wanted = 2 ** max(lines.column(curve, "target.folds") for curve in trained)
        sentences.append(f"The networks trained on a tent map of {wanted:,} pieces have at most {most:,}.")
    if deep:
        made = f"Composition makes {counts.y[-1]:,} pieces from {counts.x[-1]} units"
        sentences.append(f"{made}, with the error {deep[-1].error:.2g} on its own tent map.")
    return Panel("Affine pieces", UNITS, "pieces", series, note=training(trained)), " ".join(sentences)


def _radial(target: str, found: Sequence[Curve]) -> Finding:
    series = [lines.errors(curve, _label(curve), lines.units) for curve in sorted(found, key=_label)]
    text = f"On {target} the errors end at {_ends(series, '{} units')}."
    if not any(point.lower for curve in found for point in curve.points):
        text += " With no lower bound, that proves no separation."
    return lines.panel(target, UNITS, found, series), text
