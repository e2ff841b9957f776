"""Every architecture against every kind of memory."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from seqtheory.analysis.tables import finished, heatmap, horizon_taps, still_improving, training
from seqtheory.core.component import Positive
from seqtheory.core.study import Chart, Study, Trials
from seqtheory.core.target import KernelTarget
from seqtheory.numerics.tap_norms import tap_norm

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ArchitectureMatrix(Study):
    """Relative l2 errors by architecture and target. Errors below `floor` count as solved, and are shown as it."""

    revision: ClassVar[int] = 4

    floor: Positive = 1e-6  # the colour scale has six decades, which exact models would use up

    def charts(self, results: Trials) -> list[Chart]:
        rows = finished(results).query("norm == 'l2'")
        if rows.empty:
            return []
        sizes = {name: _size(results, own) for name, own in rows.groupby("target")}
        rows["relative"] = (rows.error / rows.target.map(sizes)).clip(lower=self.floor)
        budget = rows.groupby(["architecture", "width"]).parameters.transform("median").round().astype(int)
        rows["model"] = rows.architecture + " (" + budget.astype(str) + ")"
        is_linear = {name: _is_linear(results, own) for name, own in rows.groupby("target")}
        cells = rows.groupby(["model", "target"]).relative
        columns = sorted(sizes, key=lambda name: not is_linear[name])
        median, spread = (table.unstack()[columns] for table in (cells.median(), cells.max() / cells.min()))
        caption = (
            f"l2 error over the target's standard deviation, with {budget.min()} to {budget.max()} parameters (in "
            f"brackets; a reservoir's fixed weights count). {_how_made(rows)} {training(rows.curve)} A cell is what "
            "that solver reached, and no limit of the architecture; the verdicts say which differences the seeds show."
            f"{still_improving(rows.curve)}"
        )
        has_seeds = rows.seed.nunique() > 1
        title = "Median over seeds" if has_seeds else "One run in each cell"
        if trained := Counter(curve.protocol for curve in rows.curve if curve.protocol):  # A title holds only one.
            title += f". Where trained{', mostly' * (len(trained) > 1)}: {trained.most_common(1)[0][0]}"
        errors = heatmap(title, median, "relative error", self.floor)
        charts = [Chart("Architectures against kinds of memory", caption, [errors])]
        if has_seeds:
            seeds = "The worst seed's error over the best one's. A cell with one run, or at the floor, shows 1."
            charts.append(Chart("Spread over seeds", seeds, [heatmap("Worst seed / best seed", spread, "ratio")]))
        return charts


def _is_linear(results: Trials, rows: "pd.DataFrame") -> bool:
    return isinstance(results.problem(rows.trial.iloc[0]).target, KernelTarget)


def _size(results: Trials, rows: "pd.DataFrame") -> float:
    """The standard deviation of the target's output: the error of the best constant."""
    if _is_linear(results, rows):
        return tap_norm(horizon_taps(results.problem(rows.trial.iloc[0])), 2)
    return rows.target_std.median()


def _how_made(rows: "pd.DataFrame") -> str:
    sentences = []
    for made, own in rows.groupby(rows.curve.map(lambda curve: curve.made)):
        targets = own.groupby("architecture").target.unique()
        cells = [a if len(on) == rows.target.nunique() else f"{a} (on {', '.join(on)})" for a, on in targets.items()]
        sentences.append(f"{made.capitalize()}: {', '.join(cells)}.")
    return " ".join(sentences)
