"""Any tabular file as a Table."""

from pathlib import Path

import numpy as np
import pandas as pd

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.readers.arrays import ARRAY_SUFFIXES, UNNAMED, read_arrays, reading
from seqtheory.readers.table import Table
from seqtheory.readers.text import SAMPLED_LINES, find_header, read_text, tabulate

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
NOTES_SHARE = 0.05  # a sheet with no more of the longest one's rows holds notes or settings, not data


def read_table(path: Path, sheet: int | str | None = None) -> Table:
    """The table in a workbook, an array file or, under any other suffix, delimited text."""
    suffix = path.suffix.lower()
    if sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise InputError(f"sheet={sheet} needs an .xlsx workbook, and {path.name} is none.")
    if suffix in ARRAY_SUFFIXES:
        return table_of_arrays(path.name, read_arrays(path))
    with reading(path):
        return _read_workbook(path, sheet) if suffix in WORKBOOK_SUFFIXES else read_text(path)


def table_of_arrays(source: str, arrays: Arrays) -> Table:
    """Arrays side by side, without the scalars. A matrix has time along its longer axis."""
    columns: dict[str, Array] = {}
    experiments = None
    for name, array in arrays.items():
        if array.ndim > 3:
            raise InputError(f"{source}: {name} has shape {array.shape}; the most is (batch, time, channels).")
        if array.ndim == 3:
            experiments = np.repeat(np.arange(len(array)), array.shape[1])
            matrix = array.reshape(-1, array.shape[2])
        else:
            matrix = max(np.atleast_2d(array), np.atleast_2d(array).T, key=len)
        if array.size > 1:
            columns |= {name if matrix.shape[1] == 1 else f"{name}[{i}]": part for i, part in enumerate(matrix.T)}
    if not columns:
        raise InputError(f"{source} holds only single numbers.")
    names = tuple("" if list(arrays) == [UNNAMED] else name for name in columns)
    return Table(source, names, pd.DataFrame(dict(enumerate(map(pd.Series, columns.values())))), None, experiments)


def _read_workbook(path: Path, sheet: int | str | None) -> Table:
    with pd.ExcelFile(path, engine="openpyxl") as workbook:
        titles = workbook.sheet_names
        if sheet not in (None, *titles, *range(len(titles))):
            raise InputError(f"{path.name} has no sheet {sheet!r}. Its sheets are {', '.join(titles)}.")
        grids = {title: pd.read_excel(workbook, title, header=None) for title in (titles if sheet is None else [sheet])}
    tables = {title: table for title, grid in grids.items() if (table := _table_of_sheet(path.name, grid))}
    longest = max((len(table.cells) for table in tables.values()), default=0)
    tables = {title: table for title, table in tables.items() if len(table.cells) > NOTES_SHARE * longest}
    if len(tables) > 1:
        raise InputError(
            f"{path.name} has data on the sheets {', '.join(map(str, tables))}. Choose one with sheet=NAME."
        )
    if not tables:
        raise InputError(f"{path.name} holds no table of numbers.")
    return next(iter(tables.values()))


def _table_of_sheet(source: str, grid: pd.DataFrame) -> Table | None:
    filled = grid.dropna(how="all")
    rows = [["" if pd.isna(cell) else str(cell).strip() for cell in row] for row in filled[:SAMPLED_LINES].to_numpy()]
    first, names = find_header(rows) if rows else (0, [])
    if first >= len(rows) - 1:
        return None
    body = grid.loc[filled.index[first] : filled.index[-1]].infer_objects()
    return tabulate(source, names, body, body.index + 1)
