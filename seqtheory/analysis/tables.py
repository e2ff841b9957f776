"""What the studies read off a results table."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from seqtheory.analysis.curves import Curve, curves, protocols
from seqtheory.analysis.points import grouped
from seqtheory.analysis.protocol import tuning
from seqtheory.analysis.significance import yardstick
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.study import Heatmap, Series, Trials
from seqtheory.core.target import KernelTarget
from seqtheory.engine.results import Results
from seqtheory.numerics.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

LATE = 0.9  # Of the steps. BFGS validates every hundred, so its last few epochs count as its end.


def tuned(results: Trials, by_optimiser: bool = False) -> list[Curve]:
    """The curves that have points. Those that differ only in how they were trained are joined into one.

    A study of gradient descent itself asks for one `by_optimiser`.
    """

    def model(curve: Curve) -> tuple[Any, ...]:
        if not curve.is_trained:
            return curve.identity
        return curve.task, curve.family, curve.axis, curve.made, by_optimiser and maker(curve)

    found = (curve for curve in curves(cast(Results, results)) if curve.points)
    return [_joined(settings) for settings in grouped(found, model).values()]


def _joined(settings: Sequence[Curve]) -> Curve:
    """At each budget the setting that one yardstick picks, or without one the first; the protocol names them."""
    by_budget = grouped((point for curve in settings for point in curve.points), lambda point: point.x)
    points, names = [], set()
    for _, alike in sorted(by_budget.items()):
        measure = yardstick(alike)
        if len(alike) > 1 and not measure:
            return _joined(settings[:1])
        points.append(alike[measure.scores.index(min(measure.scores)) if measure else 0])
        names |= {measure.name} if measure and len(alike) > 1 else set()
    protocol = "; or ".join(dict.fromkeys(curve.protocol or "" for curve in settings))
    if protocol and names:
        protocol += f", chosen at each budget by {' or '.join(sorted(names))}"
    if protocol and (diverged := sum(len(curve.diverged) for curve in settings)):
        protocol += f" ({diverged} diverged, and are left out)"
    return replace(settings[0], points=points, protocol=protocol or None)


def maker(curve: Curve) -> str:
    """What found a curve's weights, for a legend: "constructed", "Adam then BFGS", "tuned Adam", ..."""
    if not curve.is_trained:
        return curve.made
    used = dict.fromkeys(tuning(row) for point in curve.points for row in point.rows)
    names = ("tuned " * (each.searches or len(each.rates) > 1) + (each.optimiser or "trained") for each in used)
    return " or ".join(dict.fromkeys(names)) + curve.start


def training(among: Iterable[Curve]) -> str:
    """How the trained ones among these curves were trained: the note of a panel that draws them."""
    return "\n".join(protocols(among))


def still_improving(among: Iterable[Curve]) -> str:
    """A sentence, after a space, on the trained errors that may be limited by their steps; empty if none is."""
    trained = {curve.identity: curve for curve in among if curve.is_trained}.values()
    fits = {point.fit or id(point): point for curve in trained for point in curve.points}.values()
    rows = [row for point in fits for row in point.rows if row.get("steps")]
    late = sum((row.get("best_step") or 0) > LATE * row["steps"] for row in rows)
    words = f" {late} of {len(rows)} trainings were best in their last tenth, so more steps may lower their errors."
    return words if late else ""


def target_names(among: Sequence[Curve]) -> list[str]:
    """Each curve's target, with the norm and the horizon if it was run in several: those are never pooled."""
    tasks = grouped({curve.task for curve in among}, lambda task: task.target)
    return [curve.task.target if len(tasks[curve.task.target]) == 1 else str(curve.task) for curve in among]


def finished(results: Trials, by_optimiser: bool = False) -> "pd.DataFrame":
    """The rows of `tuned`, each with its `curve` and that one's `maker`, and `target` as `target_names` gives it."""
    found = tuned(results, by_optimiser)
    owner = {row["trial"]: k for k, curve in enumerate(found) for point in curve.points for row in point.rows}
    rows, names = results.table[results.table.trial.isin(owner)], target_names(found)
    columns: dict[str, Sequence[Any]] = {"curve": found, "target": names, "maker": [maker(curve) for curve in found]}
    return rows.assign(**{column: [values[owner[t]] for t in rows.trial] for column, values in columns.items()})


def banded(label: str, points: Iterable[tuple[float, Sequence[float]]], **look: Any) -> Series:
    """The median of the values at each x, in a band from the least to the largest wherever they differ."""
    points = list(points)
    median, low, high = ([pick(values) for _, values in points] for pick in (statistics.median, min, max))
    band: dict[str, Any] = {"low": low, "high": high} if low != high else {}
    return Series(label, [x for x, _ in points], median, **band, **look)


def over_seeds(label: str, rows: "pd.DataFrame", x: str, y: str, **look: Any) -> Series:
    """`banded` for column y at each value of column x."""
    values = rows.dropna(subset=[x, y]).astype({x: float, y: float}).groupby(x)[y]
    return banded(label, values.agg(list).items(), **look)


def heatmap(title: str, table: "pd.DataFrame", label: str, floor: float = 0.0) -> Heatmap:
    """The table, with its index and columns as names."""
    return Heatmap(title, table.index.tolist(), table.columns.tolist(), table.to_numpy(float).tolist(), label, floor)


def mean_slope(x: Sequence[float], y: Sequence[float]) -> float:
    """The least-squares slope on logarithmic axes; NaN without two positive values. It is no asymptotic rate."""
    points = np.log([point for point in zip(x, y, strict=True) if point[1] > 0]).reshape(-1, 2)
    return float(np.polyfit(points[:, 0], points[:, 1], 1)[0]) if len(set(points[:, 0])) > 1 else math.nan


def horizon_taps(problem: Problem) -> Array:
    """The kernel of a linear target on the problem's horizon; on all lags, as many as its preview shows."""
    if not isinstance(problem.target, KernelTarget):
        raise InputError(f"This study needs linear targets, and {problem.target.label} is not one.")
    if isinstance(problem.horizon, int):
        return problem.target.taps(problem.horizon)
    return problem.target.preview(problem.horizon)["kernel"]
