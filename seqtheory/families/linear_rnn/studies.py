"""The width and the training that a fixed error takes, as memory lengthens."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from seqtheory.analysis.tables import finished, horizon_taps, over_seeds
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

    tolerance: Fraction = 0.02

    def charts(self, results: Trials) -> list[Chart]:
        rows = finished(results).query("norm == 'l2'")
        for _, own in rows.groupby("target"):
            taps = horizon_taps(results.problem(own.trial.iloc[0]))
            rows.loc[own.index, ["size", "memory"]] = tap_norm(taps, 2), memory_length(taps, self.tolerance)
        return [self._chart(results, own) for _, own in rows.groupby(["target.name", "architecture"])]

    def _chart(self, results: Trials, rows: "pd.DataFrame") -> Chart:
        goal = self.tolerance * rows["size"]
        rows = rows.assign(reached=rows.width.where(rows.error <= goal), ruled_out=rows.width.where(rows.lower > goal))
        needed = rows.groupby(["solver", "target", "memory", "seed"], dropna=False).reached.min().reset_index()
        proven = (rows.groupby("memory").ruled_out.max().fillna(0) + 1).reset_index()
        widths = [over_seeds("proven: no fewer", proven, "memory", "ruled_out", style="dashed")]
        widths += [_typical(solver, own, "reached") for solver, own in needed.groupby("solver")]
        trained = rows[rows.solver == "gradient"]
        trained = trained[trained.width == trained.width.max()].copy()
        curves = {trial: results.curves(trial)["loss"] for trial in trained.trial}
        trained["needed"] = [_first_step(curves[trial], goal[index]) for index, trial in trained.trial.items()]
        steps, widest = _typical("gradient", trained, "needed"), f"width {max(trained.width, default=0)}"
        losses = [_loss(own, curves) for _, own in trained.groupby("memory")]
        memories = sorted(set(rows.memory))
        caption = (
            f"To reach {self.tolerance:.0%} of the kernel's l2 norm on {rows.horizon.iloc[0]} lags, at memories of "
            f"{_listed(memories)} lags. Widths, the least of those run: "
            + "; ".join(f"{series.label} {_along(series, memories)}" for series in widths)
            + f". Steps at {widest}: {_along(steps, memories)}. Medians over seeds; a dash means not reached. "
            "Step counts hold for this learning-rate schedule only."
        )
        panels = [
            Panel("Width needed", MEMORY, "width", widths),
            Panel(f"Training needed at {widest}", MEMORY, "steps", [steps]),
            Panel(f"Training at {widest}, median seed", "step", "relative l2 error", losses),
        ]
        return Chart(
            f"The curse of memory: {rows.architecture.iloc[0]} on {rows['target.name'].iloc[0]}", caption, panels
        )


def memory_length(taps: Array, tolerance: float) -> int:
    """The fewest lags whose truncation leaves at most `tolerance` times the l2 norm of `taps`."""
    tails = np.hypot.accumulate(np.hypot.reduce(taps, axis=(1, 2), initial=0.0)[::-1])
    return int((tails > tolerance * tails[-1]).sum())


def _typical(label: str, rows: "pd.DataFrame", column: str) -> Series:
    """`over_seeds` at the memories where most seeds have a value. A seed without one counts as the worst."""
    values = rows[column].astype(float).fillna(math.inf).groupby(rows.memory)
    median = values.median().loc[np.isfinite]
    low, high = (bound[median.index] for bound in (values.min(), rows[column].astype(float).groupby(rows.memory).max()))
    return Series(label, median.index.tolist(), median.tolist(), low=low.tolist(), high=high.tolist())


def _first_step(curve: Array, goal: float) -> float:
    steps = curve[curve[:, 1] <= goal, 0]
    return max(float(steps[0]), 1.0) if len(steps) else math.nan


def _loss(seeds: "pd.DataFrame", curves: dict[str, Array]) -> Series:
    row = seeds.sort_values("error").iloc[len(seeds) // 2]
    steps, losses = curves[row.trial][1:].T
    return Series(f"memory {row.memory:g}", steps.tolist(), (losses / row["size"]).tolist(), "line")


def _along(series: Series, memories: list[float]) -> str:
    values = dict(zip(series.x, series.y, strict=True))
    return ", ".join(f"{values[memory]:g}" if memory in values else "-" for memory in memories)


def _listed(values: list[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)
