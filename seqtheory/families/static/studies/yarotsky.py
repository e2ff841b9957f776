"""Squares, products and smooth functions by deep ReLU networks."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqtheory.analysis.curves import Curve
from seqtheory.core.study import Chart, Panel, Study, Trials
from seqtheory.families.static.studies import lines
from seqtheory.families.static.studies.lines import Finding


@dataclass(frozen=True)
class Yarotsky(Study):
    """The error of x^2 and of polynomials against depth, and of smooth functions against width."""

    def charts(self, results: Trials) -> list[Chart]:
        found = lines.finished(results)
        findings = [
            _square(lines.on(found, "square")),
            _products(lines.on(found, "product", "polynomial")),
            _smooth(lines.on(found, "wave")),
        ]
        return lines.chart("Yarotsky's constructions", findings)


def _square(found: Sequence[Curve]) -> Finding:
    def label(curve: Curve) -> str:
        fixed = ", ".join(f"{axis} {value}" for axis, value in curve.fixed)
        return f"{'trained' if curve.is_trained else 'constructed'}, {fixed}"

    measured = [lines.errors(curve, label(curve), lines.units) for curve in found]
    shallow = [curve for curve in found if curve.axis == "width" and not curve.is_trained]
    bounds = [lines.bound(c, "parabola_lower", "lower bound, depth 1", label(c), lines.units) for c in shallow]
    series = measured + bounds
    best = ", ".join(f"{min(each.y):.2g} ({each.label})" for each in measured)
    return Panel("x^2", "hidden units", "sup error", series, "linear"), f"On x^2 the least errors are {best}."


def _products(found: Sequence[Curve]) -> Finding:
    series = []
    for curve in found:
        series += [lines.errors(curve, curve.task.target), lines.bound(curve, "products_upper", "", curve.task.target)]
    share = max((p.error / p.rows[0]["bound.products_upper"] for curve in found for p in curve.points), default=0)
    panel = Panel("Products, and their bound (dashed)", "depth", "sup error", series, "linear")
    return panel, f"Products and polynomials have at most {share:.2f} of their bound; with several inputs, by search."


def _smooth(found: Sequence[Curve]) -> Finding:
    def label(curve: Curve) -> str:
        order = curve.points[0].rows[0]["order"]
        return f"n = {order}, d = {lines.column(curve, 'target.dimension')}"

    series = [lines.errors(curve, label(curve), lambda point: point.rows[0]["cells"]) for curve in found]
    panel = Panel("A smooth function, by local polynomials", "cells on each axis", "L2 error", series)
    return panel, f"Against the cells, polynomials of degree below n have the slopes {lines.slopes(series, 3)}."
