"""Write sections of text, charts and tables as one self-contained HTML page, with figure and table files beside it."""

import base64
import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqtheory.core.study import Chart
from seqtheory.engine.store import Store, to_json, write_atomically

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 200
MAX_OPEN_ROWS = 16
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
    write_atomically(path, html.encode())
    files.close()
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
    """The files beside one page. An index of them lets an unchanged chart be reused, and an outdated one removed."""

    def __init__(self, page: Path) -> None:
        self.folder = page.parent
        self.store, self.index = Store(page.parent), f"figures/.{page.stem}.json"
        self.before: dict[str, str] = self.store.read_json(self.index) or {}
        self.now: dict[str, str] = {}

    def _name(self, folder: str, title: str, suffix: str) -> str:
        slug = re.sub(r"[^a-z0-9]+", "_", title.lower()).strip("_")[:100] or "untitled"
        names = (f"{folder}/{slug}{f'_{n}' if n > 1 else ''}" for n in range(1, len(self.now) + 2))
        return next(name for name in names if name + suffix not in self.now)

    def chart(self, chart: Chart) -> dict[str, Any]:
        from seqtheory.report import draw

        name = self._name("figures", chart.title, ".png")
        version = hashlib.sha256(to_json(asdict(chart)) + Path(draw.__file__).read_bytes()).hexdigest()
        paths = f"{name}.png", f"{name}.pdf"
        if not all(self.before.get(path) == version and self.store.exists(path) for path in paths):
            for path, content in zip(paths, draw.draw(chart), strict=True):
                write_atomically(self.folder / path, content)
        self.now |= dict.fromkeys(paths, version)
        cells = _cells(self.folder / paths[0], *draw.grid(chart))
        return {"chart": chart, "file": name, "cells": list(zip(chart.panels, cells, strict=False))}

    def table(self, title: str, table: "pd.DataFrame") -> dict[str, Any]:
        name = self._name("tables", title, ".tex") + ".tex"
        header = [str(column) for column in table.columns]
        rows = [[cell(value) for value in row] for row in table.astype(object).itertuples(index=False)]
        write_atomically(self.folder / name, latex(header, rows).encode())
        self.now[name] = ""
        return {"header": header, "rows": rows[:MAX_ROWS], "count": len(rows), "file": name}

    def close(self) -> None:
        for name in self.before.keys() - self.now.keys():
            if re.fullmatch(r"(figures|tables)/\w+\.\w+", name):
                (self.folder / name).unlink(missing_ok=True)
        self.store.write_json(self.index, self.now)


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
