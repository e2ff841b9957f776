"""Every architecture against every kind of memory."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from seqtheory.analysis.tables import finished, kernel_size
from seqtheory.core.component import Positive
from seqtheory.core.study import Chart, Heatmap, Study, Trials
from seqtheory.core.target import KernelTarget

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ArchitectureMatrix(Study):
    """Relative l2 errors by architecture and target. Errors below `floor` count as solved, and are shown as it."""

    floor: Positive = 1e-4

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
            f"l2 error over the target's standard deviation on {rows.horizon.iloc[0]} lags, with {budget.min()} to "
            f"{budget.max()} parameters (in brackets; a reservoir's fixed weights count). Linear models of linear "
            f"targets are constructed where a construction exists, reservoirs are fitted by ridge, and the rest are "
            f"trained. Least error: {_winners(median)}."
        )
        errors = _map("Median over seeds", median, "relative error", self.floor)
        seeds = f"The worst seed's error over the best one's is {spread.stack().median():.2f} in the median cell."
        return [
            Chart("Architectures against kinds of memory", caption, [errors]),
            Chart("Spread over seeds", seeds, [_map("Worst seed / best seed", spread, "ratio")]),
        ]


def _is_linear(results: Trials, rows: "pd.DataFrame") -> bool:
    return isinstance(results.problem(rows.trial.iloc[0]).target, KernelTarget)


def _size(results: Trials, rows: "pd.DataFrame") -> float:
    """The standard deviation of the target's output: the error of the best constant."""
    return kernel_size(results.problem(rows.trial.iloc[0])) if _is_linear(results, rows) else rows.target_std.median()


def _winners(errors: "pd.DataFrame") -> str:
    def least(column: "pd.Series") -> str:
        return " and ".join(name.rpartition(" (")[0] for name in column.index[column == column.min()])

    return "; ".join(f"{least(errors[target])} on {target}" for target in errors)


def _map(title: str, table: "pd.DataFrame", label: str, floor: float = 0.0) -> Heatmap:
    return Heatmap(title, table.index.tolist(), table.columns.tolist(), table.to_numpy(float).tolist(), label, floor)
