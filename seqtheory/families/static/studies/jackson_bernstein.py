"""Smoothness gives the rate, and the rate gives the smoothness."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from seqtheory.analysis.curves import Curve
from seqtheory.analysis.smoothness import estimate_smoothness
from seqtheory.core.function import as_function
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.families.static.studies import lines
from seqtheory.families.static.studies.lines import Finding

FITTED = 4
"""Rates are fitted to this many of the largest widths."""


@dataclass(frozen=True)
class JacksonBernstein(Study):
    """Minimax errors against Jackson's bound, smoothness estimated from their rates, and what knots gain."""

    def charts(self, results: Trials) -> list[Chart]:
        found = lines.finished(results)
        periodic = [curve for curve in found if curve.architecture == "trigonometric_polynomial"]
        findings = [
            _jackson(lines.on(periodic, "euler_spline")),
            _bernstein(periodic, results),
            _single_relu(lines.on(found, "single_relu")),
            _cusp(lines.on(found, "cusp")),
        ]
        return lines.chart("Smoothness and the rate of approximation", findings)


def _jackson(splines: Sequence[Curve]) -> Finding:
    series = []
    for curve in sorted(splines, key=lambda curve: lines.column(curve, "target.order")):
        label = f"a = {lines.column(curve, 'target.order')}"
        series += [lines.errors(curve, label), lines.bound(curve, "jackson", "", label)]
    share = max((point.error / (point.upper or math.inf) for curve in splines for point in curve.points), default=0)
    panel = Panel("Minimax error, and Favard's bound (dashed)", "width m", "sup error", series)
    return panel, f"On Euler splines of order a, the minimax error is at most {share:.2f} of Favard's bound."


def _bernstein(periodic: Sequence[Curve], results: Trials) -> Finding:
    pairs = []
    for curve in periodic:
        known, last = (
            as_function(results.problem(lines.column(curve, "trial")).target).smoothness,
            curve.points[-FITTED:],
        )
        estimate = estimate_smoothness([p.x for p in last], [p.error for p in last], [p.floor for p in last])
        if known and estimate and math.isfinite(estimate.order):
            pairs.append((known, estimate.order))
    true, estimated = ([pair[side] for pair in sorted(pairs)] for side in (0, 1))
    series = [Series("from the rate", true, estimated, "points"), Series("exact", true, true, "dotted")]
    panel = Panel("Bernstein's converse", "smoothness", "estimated smoothness", series, "linear", "linear")
    worst = max((abs(known - order) for known, order in pairs), default=0)
    return panel, f"The rate recovers the smoothness of {len(pairs)} functions to within {worst:.2f}."


def _single_relu(fits: Sequence[Curve]) -> Finding:
    measured = [lines.errors(curve, curve.architecture) for curve in fits]
    series = [*measured, *(lines.bound(curve, "jackson", "Jackson's bound", curve.architecture) for curve in fits)]
    panel = Panel("A single ReLU, by polynomials", "width m", "sup error", series)
    return panel, f"On a single ReLU the slope is {lines.slopes(measured, FITTED)}."


def _cusp(fits: Sequence[Curve]) -> Finding:
    series = [lines.errors(curve, curve.method.replace("minimax", curve.architecture)) for curve in fits]
    panel = Panel("The cusp |x|^(1/2)", "width m", "sup error", series)
    return panel, f"On the cusp the slopes are {lines.slopes(series, FITTED)}."
