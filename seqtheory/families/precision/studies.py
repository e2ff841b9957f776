"""Memory counted in bits."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

from seqtheory.analysis.tables import finished, over_seeds, still_improving, training
from seqtheory.core.problem import Problem
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.sequences.bounds.finite_state import Run
from seqtheory.sequences.norms.runs import shortest_run
from seqtheory.sequences.numerics.rate_distortion import binary_distortion
from seqtheory.sequences.targets.binary import BinaryDelay

if TYPE_CHECKING:
    import pandas as pd

BITS = "bits of state: numbers x bits of each"


@dataclass(frozen=True)
class PrecisionIsMemory(Study):
    """On delays of binary inputs: the error against the bits of state, and the bits that the queue needs for a lag."""

    def charts(self, results: Trials) -> list[Chart]:
        rows = finished(results).query("norm == 'l2'").dropna(subset=["bits", "states"])
        problems = {name: results.problem(own.trial.iloc[0]) for name, own in rows.groupby("target")}
        lags = {name: p.target.lag for name, p in problems.items() if isinstance(p.target, BinaryDelay)}
        rows = rows[rows.target.isin(lags)]
        if rows.empty:
            return []
        rows = rows.assign(
            lag=rows.target.map(lags),
            held=rows.bits * rows.states,
            is_exact=rows.error <= rows.floor,
            is_queue=rows["solver.name"] == "queue",
            model=[_name(row) for row in rows.to_dict("records")],
        )
        shown = str(rows.groupby("target").model.nunique().idxmax())
        compared = rows[rows.target == shown]
        panels = [_errors(compared, problems[shown])]
        sentences = [_bound(compared, problems[shown]), *_outcomes(compared)]
        if not (queues := rows[rows.is_queue & rows.is_exact]).empty:
            fewest = queues.loc[queues.groupby("lag").held.idxmin()]
            panels.append(_needs(fewest))
            sentences.append(
                f"The queue is exact on the lags {_listed(fewest.lag)} from {_listed(fewest.bits)} bits a number, of "
                "those tried."
            )
        sentences.append("Exact means on the test runs. Each model is fitted unrounded, and rounded afterwards.")
        fits = [replace(curve, points=curve.points[:1]) if curve.axis == "bits" else curve for curve in compared.curve]
        return [Chart("Precision is memory", " ".join(sentences) + still_improving(fits), panels)]


def _name(row: dict[Hashable, Any]) -> str:
    made = "queue" if row["solver.name"] == "queue" else row["curve"].made
    return f"{row['architecture.name']} of {row['states']} numbers ({made})"


def _least_errors(problem: Problem, most_bits: int) -> list[float]:
    """N2 at 1, 2, ... bits, up to the first at which it is zero."""
    run = Run(cast(BinaryDelay, problem.target).taps(shortest_run(problem)))
    bits = range(1, min(run.lag or 0, most_bits) + 1)
    return [math.sqrt(run.delayed(binary_distortion, each)) for each in bits]


def _errors(rows: "pd.DataFrame", problem: Problem) -> Panel:
    least = _least_errors(problem, int(rows.held.max()))
    series = [over_seeds(str(model), own, "held", "error") for model, own in rows.groupby("model")]
    series.append(Series("lower bound for every model (N2)", list(range(1, len(least) + 1)), least, "dashed"))
    series.append(Series("always 0", [1, int(rows.held.max())], [1.0, 1.0], "baseline"))
    title = f"A binary delay of {rows.lag.iloc[0]} steps"
    return Panel(title, BITS, "l2 error", series, yscale="linear", note=training(rows.curve))


def _bound(rows: "pd.DataFrame", problem: Problem) -> str:
    too_few = sum(map(bool, _least_errors(problem, int(rows.held.max()))))
    return f"No model with fewer than {too_few + 1} bits of state delays its input by {rows.lag.iloc[0]} steps (N2)."


def _outcomes(rows: "pd.DataFrame") -> list[str]:
    """For each model, the fewest bits at which every seed is exact, or else its least median error."""
    sentences = []
    for model, own in rows.groupby("model"):
        exact, errors = own.groupby("held").is_exact.all(), own.groupby("held").error.median()
        if exact.any():
            sentences.append(f"The {model} is exact with {exact.idxmax()} bits.")
        else:
            sentences.append(f"The {model} reaches {errors.min():.2g} with up to {own.held.max()} bits.")
    return sentences


def _needs(fewest: "pd.DataFrame") -> Panel:
    lags = [int(lag) for lag in fewest.lag]
    series = [
        Series("queue: fewest tried that are exact", lags, [int(bits) for bits in fewest.held]),
        Series("lower bound for every model (N2)", lags, lags, "dashed"),
    ]
    return Panel("What an exact delay takes", "lag", "bits of state", series, xscale="linear", yscale="linear")


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))
