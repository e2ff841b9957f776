"""Continuous time: the rate against smoothness, and convergence as the step shrinks."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from seqtheory.core.continuous import ContinuousKernel
from seqtheory.core.study import Chart, Panel, Series, Study, Trials


class Point(NamedTuple):
    """The bracket at one width."""

    lower: float
    error: float


Ladder = dict[int, Point]


@dataclass(frozen=True)
class ContinuousTime(Study):
    """The L1 error in continuous time against the rate m^-alpha, and against the step."""

    def charts(self, results: Trials) -> list[Chart]:
        kernels: dict[str, ContinuousKernel] = {}
        ladders: dict[str, dict[float, Ladder]] = defaultdict(lambda: defaultdict(dict))
        for row in results.table.query("status == 'ok'").itertuples():
            target = results.problem(row.trial).target
            if isinstance(target, ContinuousKernel):
                name = replace(target, dt=ContinuousKernel.dt).label
                kernels.setdefault(name, target)
                ladders[name][target.dt][row.width] = Point(row.lower, row.error)
        longest = {name: max(by_step.values(), key=len) for name, by_step in ladders.items()}
        charts = [_rates(kernels, longest)] if longest else []
        return charts + [_convergence(name, by_step) for name, by_step in ladders.items() if len(by_step) > 1]


def _rates(kernels: dict[str, ContinuousKernel], ladders: dict[str, Ladder]) -> Chart:
    series, findings = [], []
    for name in sorted(ladders, key=lambda name: kernels[name].regularity or (math.inf,)):
        ladder, widths = ladders[name], sorted(ladders[name])
        lower, errors = ([float(ladder[m][k]) for m in widths] for k in (0, 1))
        regularity, half = kernels[name].regularity, (len(widths) - 1) // 2
        label = f"{name}, alpha = {regularity.alpha}" if regularity else name
        series.append(Series(label, widths, errors, low=lower, high=errors, group=name))
        if regularity is None:
            findings.append(f"{name} does not decay exponentially, so R6 says nothing of it.")
        elif len(widths) > 1:
            alpha, beta, gamma = regularity
            guide = [errors[half] * (m / widths[half]) ** -alpha for m in widths[half:]]
            series.append(Series(f"slope of m^-{alpha}", widths[half:], guide, "dotted", group=name))
            slope = np.polyfit(np.log(widths[half:]), np.log(errors[half:]), 1)[0]
            findings.append(
                f"{name} has alpha = {alpha}, beta = {beta:.2g} and gamma = {gamma:.2g}; from width {widths[half]} on, "
                f"its error has the mean slope of m^{slope:.1f}."
            )
    panel = Panel("Bracket (shaded) and the guide R6", "width m", "L1 error", series)
    return Chart("Smoothness and rate in continuous time", " ".join(findings), [panel])


def _convergence(name: str, by_step: dict[float, Ladder]) -> Chart:
    steps = sorted(by_step)
    widths = sorted(set.intersection(*map(set, by_step.values())))
    series = []
    for width in widths:
        lower, errors = ([float(by_step[dt][width][k]) for dt in steps] for k in (0, 1))
        series.append(Series(f"width {width}", steps, errors, low=lower, high=errors))
    factors = [
        np.exp(max((abs(np.log(by_step[coarse][m].error / by_step[fine][m].error)) for m in widths), default=0.0))
        for fine, coarse in (steps[-2:], steps[:2])
    ]
    caption = (
        f"For {name}, going from dt = {steps[-1]:g} to {steps[-2]:g} changes the error by a factor of up to "
        f"{factors[0]:.4g}, and from {steps[1]:g} to {steps[0]:g} by one of up to {factors[1]:.4g}. At every step, "
        "both ends of the bracket are statements about the continuous problem."
    )
    return Chart("Convergence as the step shrinks", caption, [Panel(name, "step dt", "L1 error", series)])
