"""The width and the training that reach a fixed error, as memory lengthens."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqtheory.analysis.tables import finished, horizon_taps, over_seeds, training
from seqtheory.core.component import Fraction
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import tap_norm

if TYPE_CHECKING:
    import pandas as pd

MEMORY = "memory: lags that truncation needs"


@dataclass(frozen=True)
class CurseOfMemory(Study):
    """The width and steps that bring the l2 error to `tolerance` times the kernel's norm, by length of memory."""

    revision: ClassVar[int] = 3

    tolerance: Fraction = 0.02  # small enough that memory matters, and large enough for a short training to reach

    def charts(self, results: Trials) -> list[Chart]:
        rows = finished(results, by_optimiser=True).query("norm == 'l2'")
        for _, own in rows.groupby("target"):
            taps = horizon_taps(results.problem(own.trial.iloc[0]))
            rows.loc[own.index, ["size", "memory"]] = tap_norm(taps, 2), memory_length(taps, self.tolerance)
        return [self._chart(results, own) for _, own in rows.groupby(["target.name", "architecture", "horizon"])]

    def _chart(self, results: Trials, rows: "pd.DataFrame") -> Chart:
        rows = rows.assign(goal=self.tolerance * rows["size"])
        rows["reached"] = rows.width.where(rows.error <= rows.goal)
        rows["ruled_out"] = rows.width.where(rows.lower > rows.goal)
        least = rows.groupby(["maker", "target", "memory", "seed"], dropna=False).reached.min().reset_index()
        proven = (rows.groupby(["target", "memory"]).ruled_out.max().fillna(0) + 1).reset_index()
        widths = [_typical(maker, own, "reached") for maker, own in least.groupby("maker")]
        widths.sort(key=lambda series: series.label == "constructed")  # An optimiser keeps its colour in every panel.
        widths.append(over_seeds("proven: no fewer", proven, "memory", "ruled_out", style="dashed"))
        memories, trained = sorted(set(rows.memory)), rows[rows.solver == "gradient"]
        caption = (
            f"To reach {100 * self.tolerance:g}% of the kernel's l2 norm on {rows.horizon.iloc[0]} lags, at memories "
            f"of {', '.join(f'{memory:g}' for memory in memories)} lags. The least width that did, of those run: "
            f"{_listed(widths, memories)}."
        )
        panels = [Panel("Least width that reached the error", MEMORY, "width", widths, note=training(rows.curve))]
        if not trained.empty:
            widest = trained[trained.width == trained.width.max()]
            steps, errors = _descent(results, widest)
            at, note = f"at width {trained.width.max()}", training(widest.curve)
            panels.append(Panel(f"Steps to that error, {at}", MEMORY, "steps", steps, note=note))
            panels.append(Panel(f"Error at the end, {at}", MEMORY, "relative l2 error", errors, note=note))
            caption += (
                f" Training was run at width {', '.join(map(str, sorted(set(trained.width))))}. The rest is about "
                f"gradient descent {at}, and not about what the model can do. Steps until the training loss reached "
                f"that error: {_listed(steps, memories)}. Relative error at the end: {_listed(errors, memories, 2)}. "
                "These are medians over seeds, in a band over the seeds that got there; a dash means that half or more "
                "did not. A rate is picked for its last error, and another, or another optimiser, may need fewer steps."
            )
        title = f"The curse of memory: {rows.architecture.iloc[0]} on {rows['target.name'].iloc[0]}"
        return Chart(title, caption, panels)


def memory_length(taps: Array, tolerance: float) -> int:
    """The fewest lags whose truncation leaves at most `tolerance` times the l2 norm of `taps`."""
    tails = np.hypot.accumulate(np.hypot.reduce(taps, axis=(1, 2), initial=0.0)[::-1])
    return int((tails > tolerance * tails[-1]).sum())


def _typical(label: str, rows: "pd.DataFrame", column: str) -> Series:
    """`over_seeds` at the memories where most seeds have a value. A seed without one counts as the worst."""
    values = rows[column].astype(float)
    median = values.fillna(math.inf).groupby(rows.memory).median().loc[np.isfinite]
    band = values.groupby(rows.memory).agg(["min", "max"]).loc[median.index]
    return Series(label, median.index.tolist(), median.tolist(), low=band["min"].tolist(), high=band["max"].tolist())


def _first_step(curve: Array, goal: float) -> float:
    steps = curve[curve[:, 1] <= goal, 0]
    return max(float(steps[0]), 1.0) if len(steps) else math.nan


def _descent(results: Trials, rows: "pd.DataFrame") -> tuple[list[Series], list[Series]]:
    """For each optimiser, the steps to the goal and the relative error at the end."""
    firsts = [_first_step(results.curves(row.trial)["loss"], row.goal) for row in rows.itertuples()]
    by_maker = list(rows.assign(first=firsts, relative=rows.error / rows["size"]).groupby("maker"))
    steps, errors = ([_typical(maker, own, column) for maker, own in by_maker] for column in ("first", "relative"))
    return steps, errors


def _listed(lines: list[Series], memories: list[float], digits: int = 6) -> str:
    def along(series: Series) -> str:
        values = dict(zip(series.x, series.y, strict=True))
        return ", ".join(f"{values[memory]:.{digits}g}" if memory in values else "-" for memory in memories)

    return "; ".join(f"{series.label} {along(series)}" for series in lines)
