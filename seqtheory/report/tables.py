"""The report's tables."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from seqtheory.analysis.claims import bound_text, confidence_text
from seqtheory.analysis.curves import Curve, asks_states, best_constant, brackets, families, labelled, protocols
from seqtheory.analysis.lengths import Scores, names
from seqtheory.analysis.points import Point
from seqtheory.analysis.rates import rate_of
from seqtheory.analysis.verdicts import caveats, need, training_gaps, verdict

MAX_LEVELS = 5  # Errors for which a budget is given unasked: more would bury the table.


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, dtype=object).dropna(axis="columns", how="all")


def accuracy(point: Point) -> str:
    """How far a point's error can be trusted."""
    row = point.rows[0]
    if point.from_below:
        return "estimate from below"
    if interval := point.interval:
        low, high = bound_text(interval[0], "lower"), bound_text(interval[1], "upper")
        return f"test sample, 95% interval {low} to {high}"
    if point.at_floor:
        return "at the floor"
    if row["error_kind"] == "enclosed":
        return f"enclosed, at least {bound_text(min(r['error_low'] or 0.0 for r in point.rows), 'lower')}"
    return f"test sample, s.e. {point.se:.1g} a model" if point.se else row["error_kind"]


def verdict_table(tasks: Iterable[Sequence[Curve]]) -> pd.DataFrame:
    """A row for each task."""
    return _frame(
        [
            {"target": str(same[0].task), "verdict": verdict(same), "training": " ".join(protocols(same)) or None}
            for same in tasks
        ]
    )


def bracket_table(same_task: Sequence[Curve]) -> pd.DataFrame:
    """A row for each point."""
    constant, by_states = best_constant(same_task), asks_states(same_task)
    return _frame(
        [
            {
                "architecture": curve.family,
                "solver": label,
                "budget": f"{curve.axis} {point.x}",
                "parameters": point.parameters,
                "states": point.states if by_states else None,
                "lower": bound_text(point.lower, "lower"),
                "by": point.rows[0]["lower_source"],
                "holds with": confidence_text(point.confidence),
                "error": point.error,
                "over seeds": point.spread,
                "caveat": caveats(point, constant),
                "accuracy": accuracy(point),
                "error / lower": point.gap,
                "upper": bound_text(point.upper, "upper"),
                "training": curve.protocol,
            }
            for curve, label in labelled(same_task)
            for point in curve.points
        ]
    )


def length_table(same_target: Sequence[Scores]) -> pd.DataFrame:
    """A row for each model and horizon."""
    return _frame(
        [
            {
                "model": name,
                "trained on": scores.length,
                "horizon": point.x,
                "error": point.error if point.rows else None,
                "over seeds": point.spread if point.rows else f"{point.diverged} diverged",
                "accuracy": accuracy(point) if point.rows else None,
            }
            for scores, name in zip(same_target, names(same_target), strict=True)
            for point in scores.points
        ]
    )


def rate_table(same_task: Sequence[Curve]) -> pd.DataFrame:
    """A row for each curve that follows a law."""
    return _frame(
        [
            {
                "architecture": curve.family,
                "solver": label,
                "m": f"{curve.axis} {rate.budgets[0]:g} to {rate.budgets[-1]:g}",
                "law": rate.law,
                "c": rate.c,
                "range of c": f"{rate.low:.3g} to {rate.high:.3g}",
                "fits too": ", ".join(rate.rivals) or None,
            }
            for curve, label in labelled(same_task)
            if (rate := rate_of(curve))
        ]
    )


def training_table(same_task: Sequence[Curve]) -> pd.DataFrame:
    """A row for each trained point."""
    solvers = {curve.identity: label for curve, label in labelled(same_task)}
    return _frame(
        [
            {
                "architecture": gap.curve.family,
                "solver": solvers[gap.curve.identity],
                "budget": f"{gap.curve.axis} {gap.point.x}",
                "trained error": gap.point.error,
                "unavoidable": bound_text(gap.unavoidable, "lower"),
                "holds with": confidence_text(gap.point.confidence),
                "undecided": gap.unknown,
                "left on the table, at least": bound_text(gap.left, "lower"),
                "training": gap.curve.protocol,
            }
            for family in families(same_task)
            for gap in training_gaps(family)
        ]
    )


def need_table(same_task: Sequence[Curve], errors: Sequence[float]) -> pd.DataFrame:
    """The budget that each error needs; by default for some powers of ten within the range of the lower bounds."""
    swept = families(curve for curve in same_task if not curve.is_measured)
    groups = [family for family in swept if errors or any(b.lower for b in brackets(family))]
    levels = errors or _levels([b.lower for f in groups for b in brackets(f) if b.lower and b.lower > b.floor])
    rows = [need(family, level) for level in levels for family in groups]
    return _frame([{"error": row.error, "architecture": row.architecture, "budget": str(row)} for row in rows])


def _levels(lower_bounds: list[float]) -> list[float]:
    if not lower_bounds:
        return []
    powers = range(math.ceil(math.log10(max(lower_bounds))) - 1, math.floor(math.log10(min(lower_bounds))) - 1, -1)
    return [10.0**power for power in powers[:: math.ceil(len(powers) / MAX_LEVELS) or 1]]
