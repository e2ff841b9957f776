"""Which columns of a table keep time, and whether it runs evenly."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array
from seqtheory.readers.table import Table

JITTER = 0.1  # of the usual step: a logger's clock wanders this much, and a lost row doubles a step
ROUNDING = 0.25  # of the usual step, for times written with few digits: unlike a change of rate, that never adds up
SAME_STEP = 0.01  # two files' mean steps differ by less under rounding and jitter, and by more at another rate
MOST = 0.9  # of the steps: the others may be the very faults to report, or the starts of experiments
MOST_EVEN = 0.75  # of the steps: lower, so that a short table with a lost row is still known

_UNIT = r"([ _]?[\[(].*|[ _][mu]?s)?"
TIME = re.compile(rf"(t|time|timestamp|date|datetime|lag|index|sample|seconds){_UNIT}", re.IGNORECASE)
_TIME_OR_SIGNAL = re.compile(rf"(n|step|delay){_UNIT}", re.IGNORECASE)
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{1,2}:\d\d|\d{4}-\d\d$"
    r"|(\d{1,2}[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[ -]\d",
    re.IGNORECASE,
)


def clocks(table: Table, taken: Sequence[int], fading: bool = False) -> list[int]:
    """The columns that keep time, but for those `taken`; the most telling first.

    They hold dates, or are named as time and run one way, or rise in equal steps. A measured signal may do the last
    too, so it counts only first in the table or under a fitting name, unless the signals are `fading`.
    """
    ranks = {}
    for column, name in enumerate(table.names):
        is_date, is_named = _holds_dates(table, column), bool(TIME.fullmatch(name))
        if column in taken or not (is_date or is_named or fading or column == 0 or _TIME_OR_SIGNAL.fullmatch(name)):
            continue
        times = _times(table, column)
        steps = pd.Series(times).diff().dropna()
        usual, rises, falls = steps.median(), (steps > 0).mean(), (steps < 0).mean()
        is_even = len(steps) > 1 and usual > 0 and ((steps / usual - 1).abs() < JITTER).mean() > MOST_EVEN
        counts = is_even and falls < 1 - MOST and np.nanmax(times) > 0  # a fading signal may rise evenly to 0
        if (is_date and len(steps)) or (is_named and max(rises, falls) > MOST) or counts:
            ranks[column] = (rises + falls > MOST, is_date or is_named, usual != 1)
    return sorted(ranks, key=ranks.__getitem__, reverse=True)


def even_step(table: Table, column: int, spans: Sequence[slice], remedy: str) -> float:
    """The mean step of a column of times. Raises InputError unless they rise evenly within each span of rows."""
    times = _times(table, column)
    steps = pd.Series(np.concatenate([np.diff(times[span]) for span in spans]))
    usual = steps.median()
    for span in spans:
        own = times[span]
        is_on_grid = np.abs(own - np.linspace(own[0], own[-1], len(own))).max() <= ROUNDING * usual
        for allowed in (ROUNDING,) if is_on_grid else (ROUNDING, JITTER):  # a lost row is named before any rounding
            uneven = np.flatnonzero(~(np.abs(np.diff(own) - usual) < allowed * usual * (1 + 1e-9)))
            for row in span.start + uneven[:1] + 1:
                shown = table.cells[column].astype(object).fillna("a missing value")
                before, after = (cell.removesuffix(".0") for cell in map(str, shown.iloc[row - 1 : row + 1]))
                raise InputError(
                    f"{table.place(row)}: uneven time step. {table.title(column)} goes from {before} to "
                    f"{after}, and must rise in equal steps (the usual one is {usual:g}; {len(uneven)} do "
                    f"not). {remedy}"
                )
    return float(steps.mean())


def is_titled(table: Table, column: int) -> bool:
    """Whether a column holds dates or is named as time, and so is no signal, whatever its values."""
    return _holds_dates(table, column) or bool(TIME.fullmatch(table.names[column]))


def _holds_dates(table: Table, column: int) -> bool:
    return bool(_DATE.match(str(table.cells[column].iloc[0]).strip()))


def _times(table: Table, column: int) -> Array:
    """A column in its own units, or dates in seconds. Day and month are taken in the order that makes steps evenest."""
    if not _holds_dates(table, column):
        return table.values(column)
    text = table.cells[column].astype(str).str.strip()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        readings = [pd.to_datetime(text, errors="coerce", utc=True, dayfirst=first) for first in (False, True)]
    dates = min(readings, key=lambda dates: (dates.isna().sum(), dates.diff().nunique()))
    if dates.dt.is_month_end.all() or (dates.dt.day.nunique() == 1 and dates.diff().min() >= pd.Timedelta(days=28)):
        return (12.0 * dates.dt.year + dates.dt.month).to_numpy()
    return (dates - dates.min()).dt.total_seconds().to_numpy()
