"""Functions that depth makes cheap."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from seqtheory.analysis.curves import Curve, grouped
from seqtheory.analysis.tables import banded, training, tuned
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.families.static.studies import lines
from seqtheory.families.static.studies.lines import Finding

UNITS = "hidden units"


@dataclass(frozen=True)
class DepthSeparation(Study):
    """Shallow networks against the tent map and its bound S4, counts of pieces, and radial functions."""

    revision: ClassVar[int] = 2

    def charts(self, results: Trials) -> list[Chart]:
        found = tuned(results)
        tents = lines.on(found, "tent")
        composed = [curve for curve in tents if curve.method == "tent_composition"]
        shallow = [curve for curve in tents if curve not in composed]
        radial = grouped(lines.on(found, "radial", "daniely"), lambda curve: curve.task.target)
        findings = [_tent(shallow), _pieces(composed, shallow), *(_radial(*item) for item in radial.items())]
        return lines.chart("The power of depth", findings)


def _label(curve: Curve) -> str:
    return f"{'trained' if curve.is_trained else 'constructed'}, depth {lines.column(curve, 'depth')}"


def _tent(shallow: Sequence[Curve]) -> Finding:
    trained = [curve for curve in shallow if curve.is_trained]
    series = [lines.errors(curve, _label(curve)) for curve in shallow]
    series += [lines.bound(c, "sawtooth_lower", f"S4, depth {lines.column(c, 'depth')}", _label(c)) for c in trained]
    ratios = [min(point.errors) / point.lower for curve in trained for point in curve.points if point.lower]
    title = f"The tent map, composed {lines.column(shallow[0], 'target.folds')} times" if shallow else ""
    panel = lines.panel(title, "width", shallow, series, yscale="linear")
    if not ratios:
        return panel, ""
    return panel, f"At the {len(ratios)} budgets where S4 is positive, the nearest seed is {min(ratios):.2f} times it."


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
    ends = ", ".join(f"{each.y[-1]:.2g} ({each.label}, {each.x[-1]} units)" for each in series)
    text = f"On {target} the errors end at {ends}."
    if not any(point.lower for curve in found for point in curve.points):
        text += " With no lower bound, that proves no separation."
    return lines.panel(target, UNITS, found, series), text
