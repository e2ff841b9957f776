"""The page, figures and tables of `seqtheory attention`."""

import math
from collections.abc import Callable
from pathlib import Path

from seqtheory.core.study import Chart, Heatmap, Panel, Series
from seqtheory.engine.views import Views, lock
from seqtheory.heads.findings import CLEAR, LEAK, LIMITS, Findings
from seqtheory.report.page import Section, write_page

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
        Section("Layers", charts=[_layers(found)], table=found.layers),
        Section("Along the ranking", table=found.replacements, minor=True),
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

    goal = f"for a relative error of {found.error:g} on {found.tokens} tokens"
    panels = [
        panel("at_least", f"At least so many states {goal}: proven, if the values are kept", math.floor),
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


def _layers(found: Findings) -> Chart:
    layers = found.layers.sort_values("layer")
    numbers = layers["layer"].tolist()
    distance = [
        Series("constructed", numbers, layers["error"].tolist()),
        Series("lower bound", numbers, layers["lower"].tolist(), "dashed"),
    ]
    labels = {"ranking": "keeping the ranking's first layers", "reverse": "keeping its last layers"}
    along = [
        _changes(label, rows["replaced"].tolist(), rows["loss_change"].tolist(), rows["loss_se"].tolist())
        for order, label in labels.items()
        for rows in [found.replacements[found.replacements["order"] == order]]
    ]
    alone = [_changes("", numbers, layers["loss_change"].tolist(), layers["loss_se"].tolist())]
    change = "change in loss (nats a token)"
    contents = [
        (f"Distance at state size {found.states}", "layer", "relative error, RMS over the heads", distance),
        ("One layer replaced", "layer", change, alone),
        ("Several layers replaced", "layers replaced", change, along),
    ]
    panels = [Panel(*content, "linear", "linear", note=HINDSIGHT, from_zero=True) for content in contents]
    caption = f"Bands are {CLEAR} standard errors either way, as if tokens were independent. {LEAK}"
    return Chart("Layers and loss", caption, panels)


def _changes(label: str, x: list[int], changes: list[float], errors: list[float]) -> Series:
    low = [change - CLEAR * se for change, se in zip(changes, errors, strict=True)]
    high = [change + CLEAR * se for change, se in zip(changes, errors, strict=True)]
    return Series(label, x, changes, low=low, high=high)
