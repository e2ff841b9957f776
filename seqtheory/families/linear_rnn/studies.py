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

    revision: ClassVar[int] = 2

    tolerance: Fraction = 0.02  # small enough that memory matters, and large enough for a short training to reach

    def charts(self, results: Trials) -> list[Chart]:
        rows = finished(results).query("norm == 'l2'")
        for _, own in rows.groupby("target"):
            taps = horizon_taps(results.problem(own.trial.iloc[0]))
            rows.loc[own.index, ["size", "memory"]] = tap_norm(taps, 2), memory_length(taps, self.tolerance)
        return [self._chart(results, own) for _, own in rows.groupby(["target.name", "architecture", "horizon"])]

    def _chart(self, results: Trials, rows: "pd.DataFrame") -> Chart:
        goal = self.tolerance * rows["size"]
        rows = rows.assign(reached=rows.width.where(rows.error <= goal), ruled_out=rows.width.where(rows.lower > goal))
        least = rows.groupby(["solver", "target", "memory", "seed"], dropna=False).reached.min().reset_index()
        proven = (rows.groupby(["target", "memory"]).ruled_out.max().fillna(0) + 1).reset_index()
        widths = [over_seeds("proven: no fewer", proven, "memory", "ruled_out", style="dashed")]
        widths += [_typical(solver, own, "reached") for solver, own in least.groupby("solver")]
        memories, note = sorted(set(rows.memory)), training(rows.curve)
        caption = (
            f"To reach {100 * self.tolerance:g}% of the kernel's l2 norm on {rows.horizon.iloc[0]} lags, at memories "
            f"of {', '.join(f'{memory:g}' for memory in memories)} lags. The least width that did, of those run: "
            f"{'; '.join(f'{series.label} {_along(series, memories)}' for series in widths)}."
        )
        panels = [Panel("Least width that reached the error", MEMORY, "width", widths, note=note)]
        if not (trained := rows[rows.solver == "gradient"]).empty:
            widest = trained[trained.width == trained.width.max()]
            curves = {trial: results.curves(trial)["loss"] for trial in widest.trial}
            firsts = [_first_step(curves[trial], goal[index]) for index, trial in widest.trial.items()]
            steps = _typical("gradient", widest.assign(first=firsts), "first")
            losses = [_loss(own, curves) for _, own in widest.groupby("memory")]
            at = f"at width {trained.width.max()}"
            panels.append(Panel(f"Steps taken {at}", MEMORY, "steps", [steps], note=note))
            panels.append(Panel(f"Training {at}, median seed", "step", "relative training loss", losses, note=note))
            caption += (
                f" Steps until the training loss did, {at}: {_along(steps, memories)}. These are medians over seeds, "
                "in a band over the seeds that got there; a dash means that half or more did not. Trained widths and "
                "steps are enough under this protocol, and another may need fewer."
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


def _loss(seeds: "pd.DataFrame", curves: dict[str, Array]) -> Series:
    row = seeds.sort_values("error").iloc[len(seeds) // 2]
    steps, losses = curves[row.trial][1:].T
    return Series(f"memory {row.memory:g}", steps.tolist(), (losses / row["size"]).tolist(), "line")


def _along(series: Series, memories: list[float]) -> str:
    values = dict(zip(series.x, series.y, strict=True))
    return ", ".join(f"{values[memory]:g}" if memory in values else "-" for memory in memories)
