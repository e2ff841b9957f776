"""A table of named columns, whatever file it came from."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array

Column = int | str
"""A column's number from 0, or its name. The name of a stored matrix stands for all its columns."""

LISTED_COLUMNS = 30  # a few lines of an error message


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as they were stored; they become numbers, or an error, only in the columns that are asked for.

    `cells` has columns 0, 1, ..., and `names` holds "" for a column without a name. `lines` gives each row's line in
    the file, from 1, where it has one. `experiments` labels the rows of (batch, time, channels) arrays.
    """

    source: str
    names: tuple[str, ...]
    cells: pd.DataFrame
    lines: Array | None = None
    experiments: Array | None = None

    def listing(self) -> str:
        """The columns, as a message shows them."""
        shown = [f"{i} ({name or f'starts with {self.cells[i].iloc[0]}'})" for i, name in enumerate(self.names)]
        return ", ".join(shown[:LISTED_COLUMNS]) + (f", ... {len(shown) - 1}" if len(shown) > LISTED_COLUMNS else "")

    def title(self, column: int) -> str:
        """A column's name, or its number if it has none."""
        return self.names[column] or f"column {column}"

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"{self.source}, row {row}" + ("" if self.lines is None else f" (line {self.lines[row]})")

    def without_empty_rows(self) -> "Table":
        """The rows that have any cell. Only a column of times can show that no sample is lost with the others."""
        kept = np.flatnonzero(self.cells.notna().any(axis=1))
        lines, experiments = (None if part is None else part[kept] for part in (self.lines, self.experiments))
        return Table(self.source, self.names, self.cells.iloc[kept].reset_index(drop=True), lines, experiments)

    def find(self, columns: Sequence[Column]) -> list[int]:
        """The numbers of the given columns."""
        return [number for column in columns for number in self._find(column)]

    def _find(self, column: Column) -> list[int]:
        if isinstance(column, int):
            found = [column] if 0 <= column < len(self.names) else []
        else:
            found = [i for i, name in enumerate(self.names) if name == column]
            found = found or [i for i, name in enumerate(self.names) if _loosely(name) == _loosely(column)]
            if len(found) > 1:
                raise InputError(f"{self.source} has several columns named {column!r}: {found}. Give a number.")
            part = re.compile(re.escape(column) + r"\[\d+\]")
            found = found or [i for i, name in enumerate(self.names) if part.fullmatch(name)]
        if not found:
            raise InputError(f"{self.source} has no column {column!r}. Its columns are {self.listing()}.")
        return found

    def values(self, column: int) -> Array:
        """A column as float64, with NaN for every cell that is no real number."""
        cells = self.cells[column]
        if cells.dtype.kind in "cmM":
            return np.full(len(cells), np.nan)
        if cells.dtype == np.float64:
            return cells.to_numpy()
        return pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)

    def numbers(self, columns: Sequence[Column] | None = None) -> Array:
        """The given columns, or all, as finite float64 (rows, columns), down to the last row that one of them fills.

        Raises InputError, naming the row, for a missing value or a cell that is no number.
        """
        chosen = range(len(self.names)) if columns is None else self.find(columns)
        values = np.column_stack([self.values(column) for column in chosen])
        if np.isfinite(values).all():
            return values
        filled = np.flatnonzero(self.cells[list(chosen)].notna().any(axis=1))
        values = values[: filled[-1] + 1 if len(filled) else 1]
        bad = np.argwhere(~np.isfinite(values))
        if len(bad):
            row, column = bad[0, 0], chosen[bad[0, 1]]
            cell = self.cells[column].iloc[row]
            fault = "has a missing value" if pd.isna(cell) else f"holds {str(cell)[:40]!r}, which is no finite number"
            others = f" ({len(bad)} such cells in all)" if len(bad) > 1 else ""
            raise InputError(f"{self.place(row)}: {self.title(column)} {fault}{others}. Correct the data first.")
        return values


def _loosely(name: str) -> str:
    """A name up to case, blanks and forms such as m² for m2."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
