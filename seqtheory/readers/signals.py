"""From a table to experiments: which columns are inputs, outputs and time, and whether time runs evenly."""

import re
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array
from seqtheory.readers.table import Column, Table

STEP_TOLERANCE = 0.1
_SUFFIX = r"[ _]?\d*\s*([\[(].*[\])])?"
_INPUT = re.compile(rf"(u|x|in){_SUFFIX}|input.*", re.IGNORECASE)
_OUTPUT = re.compile(rf"(y|out){_SUFFIX}|output.*", re.IGNORECASE)
_TIME = re.compile(r"(t|time|timestamp|date|datetime|index|sample|step|seconds)([ _]?[\[(].*|[ _]m?s)?", re.IGNORECASE)
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{1,2}:\d\d|\d{4}-\d\d$"
    r"|(\d{1,2}[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[ -]\d",
    re.IGNORECASE,
)


class Signals(NamedTuple):
    """One (time, channels) array of inputs and one of outputs for each experiment, and the channels' names."""

    x: list[Array]
    y: list[Array]
    input_names: list[str]
    output_names: list[str]


def read_signals(
    table: Table,
    inputs: Sequence[Column] | None,
    outputs: Sequence[Column] | None,
    time: Column | bool,
    experiment: Column | None,
) -> Signals:
    """The checked signals of a table. A lone series has no inputs.

    `time` names the column to check for even steps; True looks for one, and False trusts the rows. A new experiment
    starts wherever the column `experiment` changes.
    """
    labels = [] if experiment is None else table.find([experiment])
    given = labels + table.find([*(inputs or ()), *(outputs or ())])
    clocks = table.find([time]) if not isinstance(time, bool) else _clocks(table, given)
    x_columns, y_columns = _roles(table, inputs, outputs, labels + clocks)
    timed = clocks and time is not False
    table = table.without_empty_rows() if timed else table
    values = table.numbers(x_columns + y_columns)
    groups = pd.factorize(table.cells[labels[0]].ffill())[0] if labels else table.experiments
    changes = [] if groups is None else (np.flatnonzero(np.diff(groups[: len(values)])) + 1).tolist()
    spans = [slice(*span) for span in pairwise([0, *changes, len(values)])]
    if timed:
        _require_even_steps(table, clocks[0], spans)
    return Signals(
        [values[span, : len(x_columns)].copy() for span in spans],
        [values[span, len(x_columns) :].copy() for span in spans],
        [table.title(column) for column in x_columns],
        [table.title(column) for column in y_columns],
    )


def signals_of_arrays(
    x: Array | Sequence[Array] | None,
    y: Array | Sequence[Array] | None,
    x_names: Sequence[Column] | None,
    y_names: Sequence[Column] | None,
) -> Signals:
    """Signals from (time,), (time, channels) or (batch, time, channels) arrays, or sequences of them."""
    if y is None:
        raise InputError("Inputs were given without outputs.")
    outputs = _experiments(y)
    inputs = [values[:, :0] for values in outputs] if x is None else _experiments(x)
    if (x_rows := list(map(len, inputs))) != (y_rows := list(map(len, outputs))):
        raise InputError(
            f"x and y must have the same rows, with time before channels. x has {len(x_rows)} experiment(s) of "
            f"{str(x_rows[:8])[1:-1]} rows, and y has {len(y_rows)} of {str(y_rows[:8])[1:-1]}."
        )
    return Signals(inputs, outputs, _named(x_names, "x", inputs[0].shape[1]), _named(y_names, "y", outputs[0].shape[1]))


def _experiments(signal: Array | Sequence[Array]) -> list[Array]:
    if isinstance(signal, np.ndarray) and signal.ndim < 3:
        return [signal.reshape(len(signal), -1)]
    return [experiment for part in signal for experiment in _experiments(part)]


def _named(names: Sequence[Column] | None, array: str, count: int) -> list[str]:
    if names is None:
        return [array] if count == 1 else [f"{array}[{i}]" for i in range(count)]
    if len(names) != count or not all(isinstance(name, str) for name in names):
        raise InputError(f"{list(names)} must be one name for each of the {count} channels of {array}.")
    return list(map(str, names))


def _roles(
    table: Table, inputs: Sequence[Column] | None, outputs: Sequence[Column] | None, others: list[int]
) -> tuple[list[int], list[int]]:
    free = [i for i in range(len(table.names)) if i not in others and np.isfinite(table.values(i)).sum() > 1]
    x = table.find(inputs) if inputs is not None else [i for i in free if _INPUT.fullmatch(table.names[i])]
    y = table.find(outputs) if outputs is not None else [i for i in free if _OUTPUT.fullmatch(table.names[i])]
    if len(free) == 1 and not (inputs or outputs):
        x, y = [], free
    if not y or (inputs is None and set(free) - {*x, *y}):
        raise InputError(
            f"Which columns of {table.source} are inputs, and which outputs? Its columns are {table.listing()}. "
            "Give them by name or number, as in 'inputs=[0]' 'outputs=[1]', or 'inputs=[]' to forecast the outputs."
        )
    if len({*x, *y}) < len(x + y):
        raise InputError(f"{table.source}: a column is given twice among the inputs {x} and the outputs {y}.")
    return x, y


def _clocks(table: Table, given: list[int]) -> list[int]:
    """The columns that keep time, the finest first: dates, a rising column named so, or a nearly even first column."""
    rising = {}
    for column in sorted(set(range(len(table.names))).difference(given)):
        is_date, is_named = _holds_dates(table, column), _TIME.fullmatch(table.names[column])
        if not (is_date or is_named or column == 0):
            continue
        steps = np.diff(_times(table, column))
        steps = steps[np.isfinite(steps)]
        if len(steps) and (is_date or np.mean(steps > 0) > 0.9 or (is_named and np.mean(steps < 0) > 0.9)):
            even = np.mean(np.isclose(steps, np.median(steps), rtol=STEP_TOLERANCE, atol=0))
            if is_date or is_named or even > 0.9 or (steps > 0).all():
                rising[column] = (np.mean(steps != 0) > 0.9, bool(is_date or is_named))
    return sorted(rising, key=rising.__getitem__, reverse=True)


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


def _require_even_steps(table: Table, column: int, spans: Sequence[slice]) -> None:
    times, cells = _times(table, column), table.cells[column]
    steps = [np.diff(times[span]) for span in spans]
    usual = pd.Series(np.concatenate(steps)).median()
    for span, own in zip(spans, steps, strict=True):
        uneven = np.flatnonzero(~(np.abs(own - usual) <= STEP_TOLERANCE * usual) | (own <= 0))
        if len(uneven):
            row = span.start + uneven[0] + 1
            raise InputError(
                f"{table.place(row)}: uneven time step. {table.title(column)} goes from {cells.iloc[row - 1]} to "
                f"{cells.iloc[row]}, and must rise in equal steps (the usual one is {usual:g}; {len(uneven)} do not). "
                "Resample the data, label separate runs with experiment=COLUMN, or give time=false to ignore time."
            )
