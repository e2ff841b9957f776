"""Write sections of text, charts and tables as one self-contained HTML page, with figure and table files beside it."""

import base64
import io
import itertools
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqtheory.core.study import Chart
from seqtheory.engine.store import checksum, to_json
from seqtheory.engine.views import Views

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 200  # Of a table on the page; its LaTeX file has them all.
MAX_OPEN_ROWS = 16  # A longer table is folded, so that a section fits a screen.
MAX_NAME = 100  # File systems allow 255 bytes.
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
}


@dataclass(frozen=True)
class Section:
    """A part of a page. All text is plain text. A `minor` section gets a smaller heading and no place in the index."""

    title: str
    paragraphs: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    table: "pd.DataFrame | None" = None
    minor: bool = False


def write_page(path: Path, title: str, sections: Sequence[Section]) -> Path:
    """Write the page. Each chart also goes to figures/ as PNG and PDF, and each table to tables/ as LaTeX."""
    import jinja2

    files = _Files(path)
    parts, heading = [], ""
    for section in sections:
        heading = heading if section.minor else section.title
        table = None
        if section.table is not None and len(section.table):
            table = files.table(f"{heading} {section.title if section.minor else ''}", section.table)
        charts = [files.chart(chart) for chart in section.charts if chart.panels]
        parts.append({"section": section, "charts": charts, "table": table})
    environment = jinja2.Environment(loader=jinja2.PackageLoader("seqtheory.report"), autoescape=True)
    html = environment.get_template("page.html").render(title=title, parts=parts, max_open_rows=MAX_OPEN_ROWS)
    files.close(html)
    return path


def cell(value: Any) -> str:
    """A table cell as text: three significant digits, and nothing for a missing value."""
    import pandas as pd

    if pd.isna(value) is True:
        return ""
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def latex(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A booktabs table whose cells stay text."""
    head, *body = (
        " & ".join(text.translate(str.maketrans(_LATEX)) for text in row) + r" \\" for row in [header, *rows]
    )
    lines = [rf"\begin{{tabular}}{{{'l' * len(header)}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


class _Files:
    """The files beside one page. An unchanged chart is reused, and an outdated file removed."""

    def __init__(self, page: Path) -> None:
        self.page, self.views = page.name, Views(page.parent)
        self.views.require_free(page.name)
        self.now = {page.name}

    def _name(self, folder: str, title: str, *suffixes: str) -> str:
        """A name after the title, that neither this page nor a file of the user's has."""
        slug = re.sub(r"[^a-z0-9]+", "_", title.lower()).strip("_")[:MAX_NAME] or "untitled"
        for number in itertools.count(1):
            name = f"{folder}/{slug}" + (f"_{number}" if number > 1 else "")
            files = {name + suffix for suffix in suffixes}
            if files.isdisjoint(self.now) and all(map(self.views.is_free, files)):
                break
        self.now |= files
        return name

    def chart(self, chart: Chart) -> dict[str, Any]:
        from seqtheory.report import draw

        name = self._name("figures", chart.title, ".png", ".pdf")
        source = checksum(to_json(asdict(chart)) + Path(draw.__file__).read_bytes())
        paths = f"{name}.png", f"{name}.pdf"
        if not all(self.views.holds(path, source) for path in paths):
            for path, content in zip(paths, draw.draw(chart), strict=True):
                self.views.write(path, content, source, self.page)
        cells = _cells(self.views.folder / paths[0], *draw.grid(chart))
        return {"chart": chart, "file": name, "cells": list(zip(chart.panels, cells, strict=False))}

    def table(self, title: str, table: "pd.DataFrame") -> dict[str, Any]:
        name = self._name("tables", title, ".tex") + ".tex"
        header = [str(column) for column in table.columns]
        rows = [[cell(value) for value in row] for row in table.astype(object).itertuples(index=False)]
        self.views.write(name, latex(header, rows).encode(), page=self.page)
        return {"header": header, "rows": rows[:MAX_ROWS], "count": len(rows), "file": name}

    def close(self, html: str) -> None:
        self.views.write(self.page, html.encode(), page=self.page)
        for name in self.views.of_page(self.page) - self.now:
            self.views.remove(name)


def _cells(png: Path, rows: int, columns: int) -> list[dict[str, Any]]:
    """The figure cut into its panels, so that they can stack on a narrow screen."""
    from PIL import Image

    with Image.open(png) as file:
        image = file.convert("RGB")
    width, height = image.width // columns, image.height // rows
    cells = []
    for row in range(rows):
        for column in range(columns):
            part = image.crop((column * width, row * height, (column + 1) * width, (row + 1) * height))
            part.save(buffer := io.BytesIO(), "png", compress_level=3)
            cells.append({"data": base64.b64encode(buffer.getvalue()).decode(), "width": width // 2})
    return cells
