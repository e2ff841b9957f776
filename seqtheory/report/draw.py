"""Draw a Chart with matplotlib: a grid of equal cells, each a panel with its legend beneath it."""

import io
import math
import textwrap
import warnings
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from seqtheory.core.study import Chart, Heatmap, Panel, Series
from seqtheory.numerics.arrays import Array

DPI = 200  # The page shows a panel at half its pixels, which stays sharp on dense screens.
CELL_WIDTH, AXES_HEIGHT = 3.9, 2.3  # Inches. Three cells fill the page, and one a phone.
LEFT, RIGHT, TOP, BOTTOM = 0.68, 0.16, 0.42, 0.5  # Inches for ticks and labels, and for a title of two lines.
LEGEND_LINE, NOTE_LINE = 0.15, 0.11  # Inches for a line of 7 and of 6 points.
LEGEND_CHARACTERS, NOTE_CHARACTERS = 58, 82  # What fits across a cell at those sizes.
TITLE_CHARACTERS_PER_INCH = 15  # At 9 points.
HANDLE_CHARACTERS = 7  # The width of a legend's line sample.
# Okabe and Ito's colours, which the colour-blind tell apart, and three more.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#7F3C8D", "#8C6D31", "#777777")
MARKERS = "os^Dv<>PX*"
LINES = {"marked": "-", "line": "-", "dashed": "--", "dotted": ":", "points": "none", "baseline": "-."}
STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 9,
    "legend.fontsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "text.parse_math": False,
    "pdf.fonttype": 42,
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Drawing(NamedTuple):
    """A chart as files."""

    png: bytes
    pdf: bytes


def grid(chart: Chart) -> tuple[int, int]:
    """The rows and columns of cells."""
    count = len(chart.panels)
    wide = any(isinstance(panel, Heatmap) for panel in chart.panels)
    columns = 1 if wide else 2 if count == 4 else min(count, 3)
    return math.ceil(count / columns), columns


def draw(chart: Chart) -> Drawing:
    """Render the chart."""
    figure, png, pdf = laid_out(chart, Figure(dpi=DPI)), io.BytesIO(), io.BytesIO()
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
        figure.savefig(pdf, format="pdf", metadata={"Title": chart.title, "CreationDate": None})
    return Drawing(png.getvalue(), pdf.getvalue())


def laid_out(chart: Chart, figure: Figure) -> Figure:
    """The empty figure, sized for the chart and filled with it. Text is drawn as it is, never as TeX."""
    rows, columns = grid(chart)
    left, axes_width, right, bottom, axes_height = np.max([_margins(panel) for panel in chart.panels], axis=0)
    width, height = left + axes_width + right, bottom + axes_height + TOP
    figure.set_size_inches(columns * width, rows * height)
    with mpl.rc_context(STYLE):
        for index, panel in enumerate(chart.panels):
            row, column = divmod(index, columns)
            corner = (column + left / width) / columns, (rows - 1 - row + bottom / height) / rows
            axes = figure.add_axes((*corner, axes_width / width / columns, axes_height / height / rows))
            axes.set_title(textwrap.fill(panel.title, int(TITLE_CHARACTERS_PER_INCH * axes_width), max_lines=2), y=1.0)
            if isinstance(panel, Heatmap):
                _heatmap(axes, panel)
            else:
                _panel(axes, panel)
    return figure


def _margins(panel: Panel | Heatmap) -> tuple[float, ...]:
    """Inches: left margin, axes width, right margin, bottom margin, axes height."""
    if isinstance(panel, Heatmap):  # A character takes 0.065 inches, a cell 0.75 by 0.32; column names are slanted.
        left, bottom = (0.3 + 0.065 * max(map(len, names)) for names in (panel.rows, panel.columns))
        return left, max(3, 0.75 * len(panel.columns)), 1.0, 0.7 * bottom, max(1.5, 0.32 * len(panel.rows))
    bottom = BOTTOM + _legend_height(panel) + NOTE_LINE * len(_note_lines(panel)) + 0.08
    return LEFT, CELL_WIDTH - LEFT - RIGHT, RIGHT, bottom, AXES_HEIGHT


def _legend_height(panel: Panel) -> float:
    names = [series.label for series in panel.series if series.label]
    return LEGEND_LINE * math.ceil(len(names) / _legend_columns(names))


def _note_lines(panel: Panel) -> list[str]:
    return [line for paragraph in panel.note.splitlines() for line in textwrap.wrap(paragraph, NOTE_CHARACTERS)]


def _legend_columns(names: list[str]) -> int:
    widest = max(map(len, names), default=0)
    return max(1, min(3, (LEGEND_CHARACTERS + HANDLE_CHARACTERS) // (widest + HANDLE_CHARACTERS)))


def _panel(axes: Axes, panel: Panel) -> None:
    axes.set(xscale=panel.xscale, yscale=panel.yscale, xlabel=panel.xlabel, ylabel=panel.ylabel)
    groups = list(dict.fromkeys(series.group or series.label for series in panel.series))
    indices = [groups.index(series.group or series.label) % len(COLOURS) for series in panel.series]
    for series, index in zip(panel.series, indices, strict=True):
        _line(axes, panel, series, index)
    if panel.from_zero and panel.yscale == "linear":
        axes.update_datalim([(1, 0)], updatex=False)
        axes.autoscale_view()
    if panel.yscale == "log" and not axes.dataLim.y1 > 0:
        axes.set_ylim(0.1, 1)
    limits = axes.get_ylim()
    if panel.yscale == "log" and limits[1] < 1.001 * limits[0]:  # Too little for the ticks to tell apart: draw it flat.
        limits = (limits[0] / 2, limits[1] * 2)
    if panel.floor and limits[0] < 10 * panel.floor:  # Within a decade of the floor: add 6% of the height for its band.
        limits = (min(limits[0], panel.floor) / (limits[1] / panel.floor) ** 0.06, limits[1])
        axes.axhspan(limits[0], panel.floor, color="0.92", linewidth=0, zorder=0)
        axes.text(0.02, 0.012, "numerical floor", transform=axes.transAxes, color="0.4", fontsize=6.5)
    for series, index in zip(panel.series, indices, strict=True):
        if series.low is not None and series.high is not None:
            low, high = (np.clip(_lifted(panel, edge), *limits) for edge in (series.low, series.high))
            is_bracket = series.group == "bracket" and series.style == "dashed"  # Unlike a spread over seeds.
            look: Any = {"facecolor": "none", "hatch": "||||||", "alpha": 0.5} if is_bracket else {"alpha": 0.18}
            axes.fill_between(series.x, low, high, color=COLOURS[index], linewidth=0).set(**look)
    axes.set_ylim(limits)
    _ticks(axes.xaxis, panel.xscale, list(panel.series[0].x) if panel.series else [])
    _ticks(axes.yaxis, panel.yscale, [y for series in panel.series for y in series.y if math.isfinite(y)])
    axes.grid(color="0.9", linewidth=0.5)
    if names := [series.label for series in panel.series if series.label]:
        axes.legend(
            [line for line, series in zip(axes.lines, panel.series, strict=True) if series.label],
            [_shortened(name) for name in names],
            loc="upper left",
            bbox_to_anchor=(-0.18, -0.17),
            ncols=_legend_columns(names),
            frameon=False,
            columnspacing=1.0,
        )
    top = -(BOTTOM + _legend_height(panel)) / AXES_HEIGHT
    axes.text(-0.16, top, "\n".join(_note_lines(panel)), transform=axes.transAxes, va="top", color="0.3", fontsize=6)


def _shortened(label: str) -> str:
    """Cut from the middle, since a label ends in its caveats."""
    half = (LEGEND_CHARACTERS - 1) // 2
    return label if len(label) <= LEGEND_CHARACTERS else f"{label[:half]}…{label[-half:]}"


def _lifted(panel: Panel, values: Any) -> Array:
    values = np.array(values, dtype=float)
    return np.maximum(values, panel.floor) if panel.floor else values


def _line(axes: Axes, panel: Panel, series: Series, index: int) -> None:
    y = _lifted(panel, series.y)
    if panel.yscale == "log":
        y[y <= 0] = np.nan
    marked = series.style in ("marked", "points") or len(y) == 1
    marker = "" if not marked else MARKERS[index] if series.style in ("marked", "points") else "_"
    width = 0.7 if len(y) > 300 else None  # A thick line would blur so many points.
    colour = "0.45" if series.style == "baseline" else COLOURS[index]
    axes.plot(series.x, y, linestyle=LINES[series.style], marker=marker, color=colour, linewidth=width)
    if series.low is not None and series.high is not None:
        edges = _lifted(panel, [*series.low, *series.high])
        shown = np.isfinite(edges) & ((edges > 0) | (panel.yscale != "log"))
        axes.update_datalim(np.column_stack([[*series.x, *series.x], edges])[shown])


def _ticks(axis: Any, scale: str, values: list[float]) -> None:
    whole = all(value % 1 == 0 for value in values)
    if scale != "log":
        axis.set_major_locator(ticker.MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10]))
        axis.get_major_formatter().set_powerlimits((-3, 5))  # Longer labels would push the axis's name off the cell.
        return
    low, high = sorted(map(float, axis.get_view_interval()))
    if whole and 4 <= high / low <= 700 and high < 1e4:  # Two to ten powers of two, of four digits at most.
        axis.set_major_locator(ticker.LogLocator(base=2, numticks=12))
    elif high / low < 4:
        axis.set_major_locator(ticker.MaxNLocator(5, integer=whole))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 200 else (1,), numticks=8))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: _number(value)))
    axis.set_minor_locator(ticker.NullLocator())


def _number(value: float) -> str:
    if 1e-2 <= value < 1e4:
        return f"{value:.5g}"
    mantissa, exponent = f"{value:.2e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if float(mantissa) == 1 else f"{float(mantissa):g}·{power}"


def _heatmap(axes: Axes, panel: Heatmap) -> None:
    values = np.array(panel.values, dtype=float)
    positive = values[values > 0]
    low, high = (positive.min(), positive.max()) if positive.size else (0.1, 1)
    scale = LogNorm(max(low, 1e-6 * high) / 1.01, high, clip=True)  # Six decades at most, and never none.
    image = axes.imshow(np.maximum(values, low), norm=scale, cmap="viridis", aspect="auto")
    axes.set_xticks(range(len(panel.columns)), panel.columns, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(panel.rows)), panel.rows)
    for (row, column), value in np.ndenumerate(values):
        colour = "black" if np.isnan(value) or scale(max(value, low)) > 0.6 else "white"
        text = "none" if np.isnan(value) else f"≤ {panel.floor:.2g}" if 0 < panel.floor >= value else f"{value:.2g}"
        axes.text(column, row, text, ha="center", va="center", color=colour)
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.02, 0, 0.025, 1)), label=panel.label)
    _ticks(bar.ax.yaxis, "log", [0.5])
