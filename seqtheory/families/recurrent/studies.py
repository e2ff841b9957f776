"""What it costs a recurrent model to imitate a memory that does not decay exponentially."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from seqtheory.analysis.memory import memory_function
from seqtheory.analysis.perturbation import BETAS, DRAWS, Protocol, crossing, perturbation_curve
from seqtheory.analysis.tables import finished, heatmap, over_seeds, training
from seqtheory.core.component import Count
from seqtheory.core.model import Model
from seqtheory.core.norm import Norm
from seqtheory.core.problem import Problem
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.core.target import Filter
from seqtheory.core.trainable import HasRecurrence
from seqtheory.engine.choose import candidates
from seqtheory.numerics.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

PROTOCOLS: dict[Protocol, str] = {"directed": "one move toward instability", "random": "random moves of every weight"}
BEYOND = 8
"""Memory functions are drawn for this many horizons, to show what a model does past the lags that it was fitted on."""

ALL_LAGS = 2**16  # drawn when the horizon is infinite: the longest preview of a kernel
DRAWN_STEPS = 200  # of a memory function, spaced geometrically: enough for a smooth line
DRAWN_RANGE = 1e8  # below the target's peak; an exponential's tail would flatten every other line
CEILING = 100  # times the largest unperturbed error; an unstable model's error would do the same


@dataclass(frozen=True)
class StableApproximation(Study):
    """Memory functions, slowest poles and perturbation curves of recurrent models, as their width grows."""

    revision: ClassVar[int] = 3

    draws: Count = DRAWS

    def charts(self, results: Trials) -> list[Chart]:
        rows = _recurrent(results)
        if rows.empty:
            return []
        scores = rows.get("validation_error", rows.error).fillna(rows.error)  # A construction has no seed to pick.
        best = rows.loc[scores.groupby([rows.target, rows.architecture, rows.width]).idxmin()]
        by_target = [own for _, own in best.groupby("target")]
        perturbed = [self._perturbations(results, own, protocol) for protocol in PROTOCOLS for own in by_target]
        return [_memories(results, best), _poles(results, rows), *perturbed, *_optimisers(results)]

    def _perturbations(self, results: Trials, rows: "pd.DataFrame", protocol: Protocol) -> Chart:
        panels, findings = [], []
        for architecture, own in rows.groupby("architecture"):
            problem = results.problem(own.trial.iloc[0])
            error = partial(_error, problem, candidates("norm", problem.norm).pick(problem)[0])
            curves = [perturbation_curve(results.fitted(t), error, protocol, draws=self.draws) for t in own.trial]
            ceiling = CEILING * max(curve[0] for curve in curves)
            series = [_clipped(f"width {w}", BETAS, c, 0.0, ceiling) for w, c in zip(own.width, curves, strict=True)]
            panels.append(
                Panel(architecture, "beta", f"{problem.norm} error E(beta)", series, note=training(own.curve))
            )
            crossings = [crossing(curves[0], wide) for wide in curves[1:]]
            findings.append(f"{architecture}: {', '.join(f'{beta:.2g}' if beta else '-' for beta in crossings)}")
        caption = (
            "The worst error found when no weight moves by more than beta, for each width's seed of least validation "
            "error. An approximation is stable if wider models keep their lead up to a fixed beta, and unstable if the "
            "curves cross ever nearer 0; the few moves tried can show fragility, but not rule it out. Where each wider "
            f"model's curve first passes the narrowest one's (a dash means not by beta = {BETAS[-1]:.2g}): "
            f"{'; '.join(findings)}."
        )
        return Chart(f"Perturbing {rows.target.iloc[0]}: {PROTOCOLS[protocol]}", caption, panels)


def _recurrent(results: Trials, by_optimiser: bool = False) -> "pd.DataFrame":
    rows = finished(results, by_optimiser)
    rows = rows[[isinstance(results.problem(trial).architecture, HasRecurrence) for trial in rows.trial]]
    return rows if rows.empty else _briefly_named(rows)


def _briefly_named(rows: "pd.DataFrame") -> "pd.DataFrame":
    """Name targets without their parameters, and models by their parameterisation, where that tells them apart."""
    poles = rows.architecture
    if "architecture.parameterisation" in rows:
        poles = (rows["architecture.parameterisation"] + " poles").fillna(poles)
    models = poles if poles.nunique() == rows.architecture.nunique() else rows.architecture
    targets = rows["target.name"] if rows["target.name"].nunique() == rows.target.nunique() else rows.target
    return rows.assign(target=targets, architecture=models.where(rows.solver != "construct", models + ", constructed"))


def _error(problem: Problem, norm: Norm, model: Model) -> float:
    return norm.measure(problem, model).error


def _clipped(
    label: str, x: Array, y: Array, low: float, high: float, style: Literal["line", "dashed"] = "line"
) -> Series:
    shown = (low < y) & (y < high)
    return Series(label, x[shown].tolist(), y[shown].tolist(), style)


def _memories(results: Trials, rows: "pd.DataFrame") -> Chart:
    panels, findings = [], []
    for name, own in rows[rows.width == rows.width.max()].groupby("target"):
        problem = results.problem(own.trial.iloc[0])
        assert isinstance(problem.target, Filter)
        lags = BEYOND * problem.horizon if isinstance(problem.horizon, int) else ALL_LAGS
        steps = np.unique(np.geomspace(1, lags, DRAWN_STEPS).astype(int))
        wanted = memory_function(problem.target, lags)[steps - 1]
        low, high = wanted.max() / DRAWN_RANGE, wanted.max() * 10
        series, ends = [_clipped("target", steps, wanted, low, high, "dashed")], []
        for architecture, trial in zip(own.architecture, own.trial, strict=True):
            found = memory_function(results.fitted(trial), lags)[steps - 1]
            series.append(_clipped(architecture, steps, found, low, high))
            ends.append(f"{architecture} {_parting(steps, wanted, found, low)}")
        panels.append(Panel(name, "t + 1", "mem(t)", series, note=training(own.curve)))
        findings.append(f"on {name}, {', '.join(ends)}")
    caption = (
        f"Step responses (M1) of each target, and of the seeds of least validation error at width {rows.width.max()}. "
        f"The first drawn step at which a model is off by a factor of 2: {'; '.join(findings)}."
    )
    return Chart("Memory functions", caption, panels)


def _parting(steps: Array, wanted: Array, found: Array, floor: float) -> str:
    apart = (np.maximum(wanted, found) > floor) & ((found > 2 * wanted) | (wanted > 2 * found))
    return str(steps[apart][0] - 1) if apart.any() else f"none of {steps[-1]}"


def _poles(results: Trials, rows: "pd.DataFrame") -> Chart:
    rows = rows.assign(margin=[_margin(results.fitted(trial)) for trial in rows.trial])
    stable, panels, findings = rows[rows.margin > 0], [], []
    for name, own in stable.groupby("architecture"):
        series = [over_seeds(label, each, "width", "margin") for label, each in own.groupby("target")]
        panels.append(Panel(name, "width", "1 - |slowest pole|", series, note=training(own.curve)))
        findings.append(f"{name}: " + ", ".join(f"{s.y[0]:.2g} to {s.y[-1]:.2g} on {s.label}" for s in series))
    caption = (
        "The slowest pole's distance from the unit circle, from the least width to the largest, as a median over "
        f"seeds. {'; '.join(findings)}. Training may leave a pole that the target does not need where it started. "
        f"Of {len(rows)} models, {len(rows) - len(stable)} are unstable, and are left out."
    )
    return Chart("The slowest pole", caption, panels)


def _optimisers(results: Trials) -> list[Chart]:
    """A table for each target that several optimisers were run on."""
    rows = _recurrent(results, by_optimiser=True).query("solver == 'gradient'")
    rows, panels, findings = rows[rows.width == rows.width.max()], [], []
    for name, own in rows.groupby("target"):
        if own.maker.nunique() > 1:
            table = own.groupby(["architecture", "maker"]).error.median().unstack()
            panels.append(heatmap(name, table, f"{own.norm.iloc[0]} error"))
            spans = (f"{maker} ends at {errors.min():.2g} to {errors.max():.2g}" for maker, errors in table.items())
            findings.append(f"On {name}, over the models, {' and '.join(spans)}.")
    caption = (
        f"This is about gradient descent, and not about what the models can do: medians over seeds at width "
        f"{rows.width.max()}. {' '.join(findings)} {training(rows.curve)}"
    )
    return [Chart("What each optimiser reaches", caption, panels)] if panels else []


def _margin(model: Model) -> float:
    assert isinstance(model.architecture, HasRecurrence)
    return 1 - float(np.abs(model.architecture.poles(model.budget, model.weights)).max())
