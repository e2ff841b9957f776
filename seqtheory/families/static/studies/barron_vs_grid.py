"""Sampling keeps its rate in every dimension, and grids lose theirs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqtheory.analysis.curves import Curve
from seqtheory.analysis.points import grouped
from seqtheory.analysis.tables import tuned
from seqtheory.core.study import Chart, Series, Study, Trials
from seqtheory.families.static.studies import lines
from seqtheory.families.static.studies.lines import Finding


@dataclass(frozen=True)
class BarronVsGrid(Study):
    """In each dimension, the error of sampled units against that of boxes and bumps on a grid."""

    revision: ClassVar[int] = 2

    def charts(self, results: Trials) -> list[Chart]:
        by_dimension = grouped(tuned(results), lambda curve: lines.column(curve, "target.dimension"))
        findings = [_one_dimension(dimension, by_dimension[dimension]) for dimension in sorted(by_dimension, key=int)]
        return lines.chart("Sampled units (RMS over draws; Maurey's bound dashed) against grids", findings)


def _one_dimension(dimension: int, found: Sequence[Curve]) -> Finding:
    draws = [curve for curve in found if curve.method == "sampled_units"]
    sampled = [_root_mean_square(curve) for curve in draws]
    bounds = [lines.bound(curve, "maurey", "", series.label) for curve, series in zip(draws, sampled, strict=True)]
    grids = [lines.errors(curve, curve.method) for curve in found if curve not in draws]
    panel = lines.panel(f"d = {dimension}", "width N", found, [*sampled, *grids, *bounds])
    ends = ", ".join(f"{series.y[-1]:.2g} ({series.label})" for series in grids) or "nothing: none was run"
    return panel, f"At d = {dimension} the mean slopes are {lines.slopes(sampled)}; the others end at {ends}."


def _root_mean_square(curve: Curve) -> Series:
    """Maurey's identity is about the mean of the squared error."""
    values = [float(np.sqrt(np.mean(np.square(point.errors)))) for point in curve.points]
    return Series(curve.architecture.removesuffix("_network"), [point.x for point in curve.points], values)
