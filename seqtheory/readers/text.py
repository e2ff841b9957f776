"""Delimited text, and the header of any grid of cells."""

import csv
import io
import logging
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from seqtheory.core.errors import InputError
from seqtheory.readers.table import Table

SAMPLED_LINES = 400  # searched for the header: more than an instrument's preamble
PROBED_LINES = 64  # vote on the dialect and the numeric columns: enough to outvote faulty ones
ENCODINGS = ["utf_8", "utf_16", "latin_1"]
_REMARK = r"(?:#(?!N/A|[A-Z/0]+[!?])|%|//).*"
_COMMENT = re.compile(rf"\n[ \t]*+{_REMARK}")
_COMMENT_OR_BLANK = re.compile(rf"\n(?![-0-9])[ \t]*+(?:{_REMARK}|(?=\n))")
_PLACEHOLDER = re.compile(r"#(N/A|[A-Z/0]+[!?])|nan?|n/a|null|none|[+-]?inf(inity)?|[-?]+", re.IGNORECASE)
_NUMBERS = {
    mark: re.compile(rf"[+-]?(([1-9]\d{{0,2}}([{groups}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?")
    for mark, groups in {".": ", '", ",": ". '"}.items()
}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_DECIMALS = re.compile(r"[+-]?\d+,0\d+")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)

log = logging.getLogger(__name__)


class Dialect(NamedTuple):
    """A separator (" " stands for any run of blanks) and a decimal mark."""

    separator: str
    decimal: str

    def split(self, lines: Sequence[str]) -> list[list[str]]:
        """Each line's cells."""
        lines = [line.replace("\t", " ").strip() for line in lines] if self.separator == " " else lines
        rows = (next(csv.reader([line], delimiter=self.separator, skipinitialspace=True)) for line in lines)
        return [[cell.strip() for cell in row] for row in rows]

    def is_number(self, cell: str) -> bool:
        """Whether a cell is a number as this dialect writes them."""
        return bool(_NUMBERS[self.decimal].fullmatch(cell))

    def is_value(self, cell: str) -> bool:
        """Whether a cell is a number, or stands in for one that is missing."""
        return self.is_number(cell) or bool(_PLACEHOLDER.fullmatch(cell))

    def plain(self, cells: pd.Series) -> pd.Series:
        """Text cells, with the numbers among them rewritten without grouping and with a decimal point."""
        cells = cells.astype("str").str.strip()
        numbers = cells.str.fullmatch(_NUMBERS[self.decimal].pattern)
        bare = cells.str.replace(f"[^-+eE0-9{self.decimal}]", "", regex=True).str.replace(",", ".")
        return cells.mask(numbers, bare)

    def fit(self, lines: Sequence[str]) -> float:
        """The share of the filled cells that are numbers. A line such as 3,07 is one number, and not two."""
        if self.separator == "," and any(map(_DECIMALS.fullmatch, lines)):
            return 0.0
        cells = [cell for row in self.split(lines) for cell in row if cell]
        return sum(map(self.is_number, cells)) / max(len(cells), 1)


DIALECTS = [Dialect(*marks) for marks in (",.", ";,", ";.", "|.", "\t.", " .", "|,", "\t,", " ,", ",,")]
"""Of two that fit equally well the earlier is taken, so between semicolons 1,234 is a decimal."""

PLAIN = DIALECTS[0]


def find_header(rows: Sequence[Sequence[str]], dialect: Dialect = PLAIN) -> tuple[int, Sequence[str]]:
    """The first row of data, and the names above it. Titles, notes and a row of units are passed over.

    Data start at the first row with values in most of the numeric columns, or earlier if the rows above have any, so
    that a faulty first row is reported and not skipped. The names are in one of the two rows above the data.
    """
    later = rows[len(rows) // 2 :][-PROBED_LINES:]
    counts = np.bincount([i for row in later for i, cell in enumerate(row) if dialect.is_number(cell)], minlength=1)
    numeric = np.flatnonzero(2 * counts > counts.max()).tolist()
    width = len(numeric)

    def picked(at: int) -> list[str]:
        return [rows[at][i] for i in numeric if i < len(rows[at]) and rows[at][i]]

    def has_values(at: int) -> bool:
        cells = picked(at)
        if width == 1:
            return any(dialect.is_value(cell) or _holds_a_decimal(cell, dialect) for cell in cells)
        return any(dialect.is_value(cell) for cell in cells if cell.strip("-"))  # A dash is also a unit.

    first = next((at for at in range(len(rows)) if 2 * sum(map(dialect.is_number, picked(at))) > width), len(rows))
    while first and (has_values(first - 1) or (not any(rows[first - 1]) and width == 1)):
        first -= 1
    header = first
    while header and len(picked(header - 1)) >= max(width - 1, min(width, 2)) and first - header < min(width, 2):
        header -= 1
    return first, rows[header] if header < first else []


def _holds_a_decimal(cell: str, dialect: Dialect) -> bool:
    """Whether a cell reads like "about 1.5". Above a single column, that is a faulty value and no name."""
    return any(dialect.decimal in word and dialect.is_number(word) for word in cell.strip("~<>*?").split())


def read_text(path: Path) -> Table:
    """A file of delimited numbers. Only its first lines and a few later ones are split here; pandas parses them all."""
    text = _text(path)
    content, lines = _without(_COMMENT_OR_BLANK, text)
    sample = content.split("\n", SAMPLED_LINES + 1)[1:-1]
    dialect = _dialect(path.name, content)
    rows = dialect.split(sample)
    first, names = find_header(rows, dialect)
    if first == len(rows):
        raise _no_table(path.name)
    width = max(map(len, rows[first:]))
    if not names:
        (commented,) = dialect.split([text.split("\n", lines[first])[-2].lstrip().lstrip("#%/ ")])
        names = commented if len(commented) == width else []
    if width == 1:  # In a single column, a blank line is a missing value.
        content, with_blanks = _without(_COMMENT, text)
        first, lines = int(np.searchsorted(with_blanks, lines[first])), with_blanks
    cells = _parse(content.split("\n", first + 1)[-1], dialect, max(width, len(names)))
    return tabulate(path.name, names, cells, lines[first:])


def _text(path: Path) -> str:
    """The file with plain digits and signs, and a line feed before and after every line."""
    text = str(from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=1.0).best())
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").rstrip()
    return "\n{}\n".format(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


def _without(line: re.Pattern[str], text: str) -> tuple[str, np.ndarray]:
    """The text without the lines of a kind, and the numbers of those that are left, from 1."""
    parts = line.split(text)
    ends = np.cumsum([part.count("\n") + 1 for part in parts])
    return "".join(parts), np.delete(np.arange(1, ends[-1] - 1), ends[:-1] - 1)


def _dialect(source: str, content: str) -> Dialect:
    """The separator and the decimal mark that make most cells numbers, on lines from all over the file."""
    places = np.linspace(1, len(content) - 1, PROBED_LINES).astype(int).tolist()
    starts = sorted({content.rfind("\n", 0, place) + 1 for place in places})
    probes = [content[start : content.find("\n", start)] for start in starts[len(starts) > 2 :]]
    shown = "".join(probes)
    possible = [d for d in DIALECTS if d.separator in shown + ", " and d.decimal in shown + "."]
    dialect = max(possible, key=lambda dialect: dialect.fit(probes))
    if not dialect.fit(probes):
        raise _no_table(source)
    commas = [cell for row in dialect.split(probes) for cell in row if "," in cell and dialect.is_number(cell)]
    if commas and dialect.separator != ";" and all(map(_AMBIGUOUS.fullmatch, commas)):
        raise InputError(f"{source}: is the comma in {commas[0]!r} a decimal mark? Save the numbers without it.")
    return dialect


def _no_table(source: str) -> InputError:
    return InputError(f"{source} holds no table of numbers. Formats: delimited text, xlsx, npy, npz and mat.")


def _parse(body: str, dialect: Dialect, width: int) -> pd.DataFrame:
    cells = pd.read_csv(
        io.BytesIO(body.encode()),
        sep=r"\s+" if dialect.separator == " " else dialect.separator,
        decimal=dialect.decimal,
        names=range(width),
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    for column, dtype in enumerate(cells.dtypes):
        if dtype.kind not in "biuf":
            cells[column] = dialect.plain(cells[column])
    return cells


def tabulate(source: str, names: Sequence[str], cells: pd.DataFrame, lines: Sequence[int] | np.ndarray) -> Table:
    """The table of a grid, without the empty, unnamed columns at its edges, and without last rows of totals."""
    names = [*names, *[""] * cells.shape[1]][: cells.shape[1]]
    used = [i for i, name in enumerate(names) if name or cells.iloc[:, i].notna().any()]
    span, rows = slice(used[0], used[-1] + 1), len(cells)
    while rows > 1 and _SUMMARY.fullmatch(label := str(cells.iat[rows - 1, span.start]).strip()):
        rows -= 1
        log.warning(f"{source}: line {lines[rows]} starts with {label!r}, and is not read as data.")
    cells = cells.iloc[:rows, span].reset_index(drop=True)
    return Table(source, tuple(names[span]), cells.set_axis(range(cells.shape[1]), axis=1), np.asarray(lines))
