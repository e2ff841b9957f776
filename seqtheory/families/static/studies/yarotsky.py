"""Squares, products and smooth functions by deep ReLU networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from seqtheory.analysis.curves import Curve
from seqtheory.analysis.tables import still_improving, tuned
from seqtheory.core.study import Chart, Study, Trials
from seqtheory.families.static.studies import lines
from seqtheory.families.static.studies.lines import Finding

LAST = 2  # slopes are taken between the two finest grids: coarser ones do not yet resolve the wave


@dataclass(frozen=True)
class Yarotsky(Study):
    """The error of x^2 and of polynomials against depth, and of smooth functions against width."""

    revision: ClassVar[int] = 3

    def charts(self, results: Trials) -> list[Chart]:
        found = tuned(results)
        findings = [
            _square(lines.on(found, "square")),
            _products(lines.on(found, "product", "polynomial")),
            _smooth([curve for curve in lines.on(found, "wave") if lines.column(curve, "order")]),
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
    panel = lines.panel("x^2", "hidden units", found, series, xscale="linear")
    return panel, f"On x^2 the lowest points of the curves (medians over seeds) are {best}.{still_improving(found)}"


def _products(found: Sequence[Curve]) -> Finding:
    series = []
    for curve in found:
        series += [lines.errors(curve, curve.task.target), lines.bound(curve, "products_upper", "", curve.task.target)]
    panel = lines.panel("Products, and their bound (dashed)", "depth", found, series, xscale="linear")
    share = lines.largest_share(found, "products_upper")
    return panel, f"On products and polynomials {share}; with several inputs, a sup error is estimated from below."


def _smooth(found: Sequence[Curve]) -> Finding:
    def label(curve: Curve) -> str:
        return f"n = {lines.column(curve, 'order')}, d = {lines.column(curve, 'target.dimension')}"

    series = [lines.errors(curve, label(curve), lambda point: point.rows[0]["cells"]) for curve in found]
    panel = lines.panel("A smooth function, by local polynomials", "cells on each axis", found, series)
    return panel, f"Between the two finest grids, degrees below n give the slopes {lines.slopes(series, LAST)}."
