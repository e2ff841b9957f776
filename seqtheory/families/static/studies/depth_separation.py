"""Functions that depth makes cheap."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqtheory.analysis.curves import Curve, grouped
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.families.static.studies import lines
from seqtheory.families.static.studies.lines import Finding

UNITS = "hidden units"


@dataclass(frozen=True)
class DepthSeparation(Study):
    """Shallow networks against the tent map and its bound S4, counts of pieces, and radial functions."""

    def charts(self, results: Trials) -> list[Chart]:
        found = lines.finished(results)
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
    bounded = [point for curve in trained for point in curve.points if point.lower]
    nearest = min((min(point.errors) / (point.lower or 1.0) for point in bounded), default=0)
    title = f"The tent map, composed {lines.column(shallow[0], 'target.folds')} times" if shallow else ""
    panel = Panel(title, "width", "L1 error", series, yscale="linear")
    return (
        panel,
        f"At the {len(bounded)} budgets where S4 is positive, trained errors are at least {nearest:.2f} times it.",
    )


def _pieces(composed: Sequence[Curve], shallow: Sequence[Curve]) -> Finding:
    deep = sorted((point for curve in composed for point in curve.points), key=lines.units)
    counts = Series("tent composition", list(map(lines.units, deep)), [point.rows[0]["pieces"] for point in deep])
    series = [counts]
    for curve in (curve for curve in shallow if curve.is_trained):
        most = [max(row["pieces"] for row in point.rows) for point in curve.points]
        series.append(Series(_label(curve), list(map(lines.units, curve.points)), most))
    text = f"Training finds at most {max((y for each in series[1:] for y in each.y), default=0):,} pieces."
    if deep:
        text += f" Composition makes {counts.y[-1]:,} from {counts.x[-1]} units, with the error {deep[-1].error:.2g}."
    return Panel("Affine pieces", UNITS, "pieces", series), text


def _radial(target: str, found: Sequence[Curve]) -> Finding:
    series = [lines.errors(curve, _label(curve), lines.units) for curve in sorted(found, key=_label)]
    ends = ", ".join(f"{each.y[-1]:.2g} ({each.label}, {each.x[-1]} units)" for each in series)
    return Panel(target, UNITS, "L2 error", series), f"On {target} the errors end at {ends}."
