"""Low against high temporal rank, for encoder-decoders."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqtheory.analysis.claims import bound_text
from seqtheory.analysis.tables import finished, over_seeds, still_improving, training
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.core.two_time import TwoTimeTarget

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TemporalRank(Study):
    """Error against context size, beside each two-time target's singular values."""

    revision: ClassVar[int] = 3

    def charts(self, results: Trials) -> list[Chart]:
        rows = finished(results)
        rows = rows[rows["target_norm"] > 0] if "target_norm" in rows else rows[:0]
        if rows.empty:
            return []
        rows = rows[rows.width == rows.width.max()]
        rows = rows.assign(error=rows.error / rows.target_norm, lower=rows.lower / rows.target_norm)
        targets = dict(list(rows.groupby("target")))
        spectra = [_spectrum(name, results.problem(own.trial.iloc[0]).target) for name, own in targets.items()]
        panels = [Panel("Singular values", "k", "sigma_k / sigma_1", spectra, xscale="linear")]
        panels += [_errors(name, own) for name, own in targets.items()]
        findings = " ".join(_finding(name, own) for name, own in targets.items())
        caption = f"Width {rows.width.max()}; errors are shares of the target's norm, as medians (ranges). {findings}"
        return [Chart("Temporal rank and the size of the context", caption + still_improving(rows.curve), panels)]


def _spectrum(name: str, target: object) -> Series:
    assert isinstance(target, TwoTimeTarget)
    values = np.linalg.svdvals(target.matrix)
    return Series(name, list(range(1, len(values) + 1)), (values / values[0]).tolist())


def _errors(name: str, rows: "pd.DataFrame") -> Panel:
    series = [over_seeds("lower bound, linear models", rows, "context", "lower", style="dashed")]
    for (architecture, solver), own in rows.groupby(["architecture", "solver"]):
        series.append(over_seeds(f"{architecture}, {solver}", own, "context", "error"))
    return Panel(name, "context", f"relative {rows.norm.iloc[0]} error", series, note=training(rows.curve))


def _finding(name: str, rows: "pd.DataFrame") -> str:
    last = rows[rows.context == rows.context.max()]
    found = [f"no linear model is below {bound_text(lower, 'lower', 2)}" for lower in last.lower.dropna()[:1] if lower]
    for (architecture, solver), errors in last.groupby(["architecture", "solver"]).error:
        spread = f" ({errors.min():.2g} to {errors.max():.2g})" if len(errors) > 1 else ""
        found.append(f"{architecture} by {solver} {errors.median():.2g}{spread}")
    return f"On {name} at context {rows.context.max()}: {', '.join(found)}."
