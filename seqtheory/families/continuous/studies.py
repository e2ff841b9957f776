"""Continuous time: the rate against smoothness, and convergence as the step shrinks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from seqtheory.analysis.curves import Curve
from seqtheory.analysis.points import Point, grouped
from seqtheory.analysis.tables import mean_slope, training, tuned
from seqtheory.core.continuous import ContinuousKernel
from seqtheory.core.study import Chart, Panel, Series, Study, Trials

Run = tuple[ContinuousKernel, Curve]


@dataclass(frozen=True)
class ContinuousTime(Study):
    """The L1 error in continuous time against the rate m^-alpha, and against the step."""

    revision: ClassVar[int] = 2

    def charts(self, results: Trials) -> list[Chart]:
        runs = [(results.problem(curve.points[0].rows[0]["trial"]).target, curve) for curve in tuned(results)]
        continuous = [(target, curve) for target, curve in runs if isinstance(target, ContinuousKernel)]
        by_kernel = grouped(continuous, _name)
        longest = {name: max(steps, key=lambda run: len(run[1].points)) for name, steps in by_kernel.items()}
        charts = [_rates(longest)] if longest else []
        return charts + [chart for name, steps in by_kernel.items() if (chart := _convergence(name, steps))]


def _name(run: Run) -> str:
    """The kernel whatever its step; a solver other than the construction has curves of its own."""
    kernel, curve = run
    name = replace(kernel, dt=ContinuousKernel.dt).label
    return name if curve.solver == "construct" else f"{name}, {curve.made}"


def _bracket(label: str, x: Sequence[float], points: Sequence[Point], group: str | None = None) -> Series:
    errors = [point.error for point in points]
    return Series(label, x, errors, low=[point.lower or math.nan for point in points], high=errors, group=group)


def _rates(runs: dict[str, Run]) -> Chart:
    series, findings = [], []
    for name, (kernel, curve) in sorted(runs.items(), key=lambda item: item[1][0].regularity or (math.inf,)):
        label = f"{name}, alpha = {kernel.regularity.alpha}" if kernel.regularity else name
        line = _bracket(label, [point.x for point in curve.points], curve.points, name)
        series.append(line)
        if kernel.regularity is None:
            findings.append(f"{name} declares no exponential decay, so R6 says nothing of it.")
        elif len(line.x) > 1:
            alpha, beta, gamma = kernel.regularity
            half = (len(line.x) - 1) // 2
            widths, errors = line.x[half:], line.y[half:]
            guide = [errors[0] * (m / widths[0]) ** -alpha for m in widths]
            series.append(Series(f"slope of m^-{alpha}", widths, guide, "dotted", group=name))
            findings.append(
                f"{name} has alpha = {alpha}, beta = {beta:.2g} and gamma = {gamma:.2g}; from width {widths[0]} to "
                f"{widths[-1]}, its error has the mean slope of m^{mean_slope(widths, errors):.1f}."
            )
    found = [curve for _, curve in runs.values()]
    panel = Panel("Bracket (shaded) and the guide R6", "width m", _error(found), series, note=training(found))
    return Chart("Smoothness and rate in continuous time", " ".join(findings), [panel])


def _convergence(name: str, runs: Sequence[Run]) -> Chart | None:
    """None unless two steps share a width."""
    by_step = {kernel.dt: {point.x: point for point in curve.points} for kernel, curve in runs}
    steps, widths = sorted(by_step), sorted(set.intersection(*map(set, by_step.values())))
    if len(steps) < 2 or not widths:
        return None
    series = [_bracket(f"width {m}", steps, [by_step[dt][m] for dt in steps]) for m in widths]
    coarse, fine = (max(max(s.y[ends]) / min(s.y[ends]) for s in series) for ends in (slice(-2, None), slice(2)))
    caption = (
        f"For {name}, going from dt = {steps[-1]:g} to {steps[-2]:g} changes the error by a factor of up to "
        f"{coarse:.4g}, and from {steps[1]:g} to {steps[0]:g} by one of up to {fine:.4g}. At every step, "
        "both ends of the bracket are statements about the continuous problem."
    )
    found = [curve for _, curve in runs]
    panel = Panel(name, "step dt", _error(found), series, note=training(found))
    return Chart("Convergence as the step shrinks", caption, [panel])


def _error(among: Sequence[Curve]) -> str:
    return f"{among[0].task.norm.upper()} error"
