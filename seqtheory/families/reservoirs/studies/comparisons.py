"""Reservoirs against one another, and against trained RNNs."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from seqtheory.analysis.curves import Curve
from seqtheory.analysis.points import Point
from seqtheory.analysis.reservoirs import memory_capacity
from seqtheory.analysis.tables import banded, still_improving, target_names, training, tuned
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.core.target import Filter

RELATIVE = "error / the target's deviation"
TRAINED = "trained parameters"


def _relative(point: Point) -> list[float]:
    return [row["error"] / (row.get("target_std") or 1.0) for row in point.rows]


def _median(point: Point) -> float:
    return statistics.median(_relative(point))


def _trained(point: Point) -> int:
    return int(point.rows[0].get("trained_parameters") or point.parameters)


def _series(curve: Curve, x: Callable[[Point], int]) -> Series:
    return banded(curve.architecture, ((x(point), _relative(point)) for point in curve.points))


def _by_target(results: Trials, solver: str) -> dict[str, list[Curve]]:
    """One solver's curves. The architectures that most targets share come first, so that their colours agree."""
    found = tuned(results)
    shared = Counter(curve.architecture for curve in found if curve.solver == solver)
    by_target: dict[str, list[Curve]] = {}
    for name, curve in sorted(zip(target_names(found), found, strict=True), key=lambda p: -shared[p[1].architecture]):
        if curve.solver == solver:
            by_target.setdefault(name, []).append(curve)
    return by_target


@dataclass(frozen=True)
class ReservoirUniversality(Study):
    """Each family's error against the size of its readout, and its memory capacity against its width."""

    revision: ClassVar[int] = 2

    def charts(self, results: Trials) -> list[Chart]:
        by_target = _by_target(results, "ridge")
        if not by_target:
            return []
        panels = [
            Panel(target, TRAINED, RELATIVE, [_series(curve, _trained) for curve in found])
            for target, found in by_target.items()
        ]
        caption = " ".join(self._finding(target, found) for target, found in by_target.items())
        return [
            Chart("Random reservoirs with a fitted readout", f"Medians and ranges over seeds. {caption}", panels),
            self._capacities(results, by_target),
        ]

    def _finding(self, target: str, found: Sequence[Curve]) -> str:
        best, worst = (pick(found, key=lambda curve: _median(curve.points[-1])) for pick in (min, max))
        ends = [f"{_median(curve.points[-1]):.2g} ({curve.architecture})" for curve in (best, worst)]
        return f"On {target}, the curves end between {' and '.join(ends)}, each at its own largest size."

    def _capacities(self, results: Trials, by_target: dict[str, list[Curve]]) -> Chart:
        def capacity(point: Point) -> float:
            trial = point.rows[0]["trial"]
            law = cast(Filter, results.problem(trial).target).law
            return float(memory_capacity(results.fitted(trial), law=law if law.iid_moments else None).sum())

        panels, shares = [], []
        for target, found in by_target.items():
            series = [Series(c.architecture, [p.x for p in c.points], list(map(capacity, c.points))) for c in found]
            shares += [y / x for each in series for x, y in zip(each.x, each.y, strict=True)]
            widths = sorted({x for each in series for x in each.x})
            ceiling = Series("one lag for each state", widths, widths, "dashed")
            panels.append(Panel(f"tuned for {target}", "width", "memory capacity", [*series, ceiling]))
        caption = (
            "The variance of past inputs that a linear readout recovers, summed over lags, for the first seed. "
            f"It is {min(shares):.2f} to {max(shares):.2f} a state, by sampling; the ceiling is 1."
        )
        return Chart("Linear memory capacity", caption, panels)


@dataclass(frozen=True)
class RandomVsTrained(Study):
    """A reservoir and a trained RNN, compared at equal width and at equal numbers of trained parameters."""

    revision: ClassVar[int] = 3

    def charts(self, results: Trials) -> list[Chart]:
        fixed, trained = _by_target(results, "ridge"), _by_target(results, "gradient")
        pairs = {target: (fixed[target][0], trained[target][0]) for target in fixed if target in trained}
        if not pairs:
            return []
        axes: dict[str, Callable[[Point], int]] = {"width": lambda point: point.x, TRAINED: _trained}
        return [
            Chart(
                f"Random and trained recurrences, by {name}",
                "Medians and ranges over seeds. Each is an error that was reached, and more training or another "
                "setting may lower it. The reservoir's curve is interpolated between its sizes. "
                + " ".join(self._finding(target, *pair, x, name) for target, pair in pairs.items())
                + still_improving(curve for _, curve in pairs.values()),
                [
                    Panel(target, name, RELATIVE, [_series(curve, x) for curve in pair], note=training(pair))
                    for target, pair in pairs.items()
                ],
            )
            for name, x in axes.items()
        ]

    def _finding(self, target: str, fixed: Curve, trained: Curve, x: Callable[[Point], int], name: str) -> str:
        sizes, errors = np.log([(x(point), _median(point) or np.finfo(float).tiny) for point in fixed.points]).T
        shared = [point for point in trained.points if x(fixed.points[0]) <= x(point) <= x(fixed.points[-1])]
        if not shared:
            return f"On {target} the two ladders do not overlap."
        ratios = [np.exp(np.interp(np.log(x(point)), sizes, errors)) / _median(point) for point in shared]
        return (
            f"On {target}, at equal {name}, the median error of {fixed.architecture} is {min(ratios):.2g} to "
            f"{max(ratios):.2g} times that of {trained.architecture}."
        )
