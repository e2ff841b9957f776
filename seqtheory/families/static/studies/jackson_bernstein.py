"""Smoothness gives the rate, and the rate gives the smoothness."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from seqtheory.analysis.curves import Curve
from seqtheory.analysis.smoothness import estimate_smoothness
from seqtheory.analysis.tables import tuned
from seqtheory.core.function import as_function
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.families.static.studies import lines
from seqtheory.families.static.studies.lines import Finding

LAST = 4  # slopes are taken over this many of the largest widths: below them, the curves still bend


@dataclass(frozen=True)
class JacksonBernstein(Study):
    """Minimax errors against Jackson's bound, smoothness estimated from their rates, and what knots gain."""

    revision: ClassVar[int] = 2

    def charts(self, results: Trials) -> list[Chart]:
        found = tuned(results)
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
    panel = lines.panel("Euler splines, and Favard's bound (dashed)", "width m", splines, series)
    return panel, f"On Euler splines of order a, {lines.largest_share(splines, 'jackson')}."


def _bernstein(periodic: Sequence[Curve], results: Trials) -> Finding:
    """The converse is about the least sup errors, so only minimax fits count."""
    minimax = [curve for curve in periodic if (curve.method, curve.task.norm) == ("minimax", "sup")]
    pairs = []
    for curve in minimax:
        known, points = as_function(results.problem(lines.column(curve, "trial")).target).smoothness, curve.points
        estimate = estimate_smoothness([p.x for p in points], [p.error for p in points], [p.floor for p in points])
        if known and estimate and math.isfinite(estimate.order):
            pairs.append((known, estimate.order))
    true, estimated = ([pair[side] for pair in sorted(pairs)] for side in (0, 1))
    series = [Series("from the rate", true, estimated, "points"), Series("exact", true, true, "dotted")]
    panel = Panel("Bernstein's converse", "smoothness", "estimated smoothness", series, "linear", "linear")
    worst = max((abs(known - order) for known, order in pairs), default=0)
    return panel, f"For {len(pairs)} of {len(minimax)} functions the rate gives a smoothness, off by up to {worst:.2g}."


def _single_relu(fits: Sequence[Curve]) -> Finding:
    measured = [lines.errors(curve, curve.architecture) for curve in fits]
    series = [*measured, *(lines.bound(curve, "jackson", "Jackson's bound", curve.architecture) for curve in fits)]
    panel = lines.panel("A single ReLU, by polynomials", "width m", fits, series)
    return panel, f"Over the last {LAST} widths, the mean slope on a single ReLU is {lines.slopes(measured, LAST)}."


def _cusp(fits: Sequence[Curve]) -> Finding:
    series = [lines.errors(curve, curve.method.replace("minimax", curve.architecture)) for curve in fits]
    panel = lines.panel("A cusp", "width m", fits, series)
    return panel, f"On the cusp the mean slopes there are {lines.slopes(series, LAST)}."
