"""The page, figures and tables of `seqtheory attention`."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from seqtheory.core.study import Chart, Heatmap, Panel, Series
from seqtheory.engine.views import Views, lock
from seqtheory.heads.findings import CLEAR, LEAK, LIMITS, Findings
from seqtheory.report.page import Section, write_page

if TYPE_CHECKING:
    import pandas as pd

PAGE = "attention.html"
TABLES = {"heads.csv": "table", "needs.csv": "needs", "layers.csv": "layers", "replacements.csv": "replacements"}
# A figure may travel without its caption, so each says in short what it does not show.
HINDSIGHT = "Fitted with hindsight to one text: no trained layer, and no forecast of a student's loss."


def write_findings(found: Findings, folder: Path) -> Path:
    """Write the tables and the page, and give the page's path."""
    sections = [
        Section("Summary", [found.on_heads(), found.on_ranking(), found.on_loss()]),
        Section("What this does not show", [LIMITS, LEAK]),
        Section("Heads", charts=[_map(found)]),
        Section("States by head", table=found.needs, minor=True),
        Section("Layers", charts=[_distances(found)], table=found.layers),
        Section("Loss", charts=[_effects(found)], table=found.replacements),
    ]
    with lock(folder):
        views = Views(folder)
        for name, member in TABLES.items():
            views.write(name, getattr(found, member).to_csv(index=False).encode())
        return write_page(folder / PAGE, f"Attention heads of {found.model}", sections)


def _map(found: Findings) -> Chart:
    def panel(column: str, title: str, rounding: Callable[[float], int]) -> Heatmap:
        grid = found.needs.pivot(index="layer", columns="head", values=column).astype(float)
        values = [[_two_digits(value, rounding) for value in row] for row in grid.to_numpy().tolist()]
        rows, columns = [f"layer {layer}" for layer in grid.index], [f"head {head}" for head in grid.columns]
        return Heatmap(title, rows, columns, values, "states")

    goal = f"for a relative error of {found.error:g} in the attention matrix, on {found.tokens} tokens"
    panels = [
        panel("at_least", f"At least so many states {goal} (proven)", math.floor),
        panel("suffices", f"So many suffice. {HINDSIGHT}", math.ceil),
    ]
    caption = (
        f'The state that each head needs {goal}, in numbers for each channel of its values. "none" means that no size '
        f"up to {found.table['states'].max()} was found to suffice. {LIMITS}"
    )
    return Chart("States by layer and head", caption, panels)


def _two_digits(states: float, rounding: Callable[[float], int]) -> float:
    """A heatmap prints two digits. Rounded toward its safe side, what it prints is still true."""
    if not states >= 100:
        return states
    unit = 10 ** (len(str(int(states))) - 2)
    return unit * rounding(states / unit)


def _distances(found: Findings) -> Chart:
    layers = found.layers.sort_values("layer")
    series = [
        Series("constructed", layers["layer"].tolist(), layers["error"].tolist()),
        Series("lower bound", layers["layer"].tolist(), layers["lower"].tolist(), "dashed"),
    ]
    panel = _panel(f"At state size {found.states}", "layer", "relative error, RMS over the heads", series)
    return Chart("Distance by layer", f"The ranking is by the constructed error. {LIMITS}", [panel])


def _effects(found: Findings) -> Chart:
    layers, steps = found.layers.sort_values("layer"), found.replacements
    labels = {"ranking": "keeping the ranking's first layers", "reverse": "keeping its last layers"}
    panels = []
    for column, name in {"loss_change": "change in loss", "divergence": "divergence from the model"}.items():
        alone = [_series("", layers, "layer", column)]
        along = [_series(label, steps[steps["order"] == order], "replaced", column) for order, label in labels.items()]
        panels.append(_panel("One layer replaced", "layer", f"{name} (nats a token)", alone))
        panels.append(_panel("Several layers replaced", "layers replaced", f"{name} (nats a token)", along))
    caption = (
        f"Every head of a replaced layer has state size {found.states}. Bands are {CLEAR} standard errors either way, "
        "as if tokens were independent. The divergence, Kullback and Leibler's, counts every change in the "
        f"predictions, for better or worse. {LEAK}"
    )
    return Chart("Effect of replacing layers", caption, panels)


def _series(label: str, rows: "pd.DataFrame", x: str, y: str) -> Series:
    series = Series(label, rows[x].tolist(), rows[y].tolist())
    if y != "loss_change":
        return series
    margin = CLEAR * rows["loss_se"]
    return replace(series, low=(rows[y] - margin).tolist(), high=(rows[y] + margin).tolist())


def _panel(title: str, xlabel: str, ylabel: str, series: list[Series]) -> Panel:
    return Panel(title, xlabel, ylabel, series, "linear", "linear", note=HINDSIGHT, from_zero=True)
