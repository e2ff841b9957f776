"""From a table to experiments: which columns are inputs, outputs and time, and whether time runs evenly."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from seqtheory.core.errors import InputError
from seqtheory.core.ports import numbered
from seqtheory.numerics.arrays import Array
from seqtheory.readers import clock
from seqtheory.readers.table import Column, Table

_SUFFIX = r"[ _]?\d*\s*([\[(].*[\])])?"
INPUT = re.compile(rf"(u|x|in){_SUFFIX}|input.*", re.IGNORECASE)
_OUTPUT = re.compile(rf"(y|out){_SUFFIX}|output.*", re.IGNORECASE)
STEP_DIGITS = 10  # Fewer than subtracting times leaves, so that a step of 0.1 comes out as 0.1.
_REMEDY = "Resample the data, label separate runs with experiment=COLUMN, or give time=false to ignore time."


class Signals(NamedTuple):
    """One (time, channels) array of inputs and one of outputs for each experiment, and the channels' names.

    `step` is the time between rows, where a column keeps it.
    """

    x: list[Array]
    y: list[Array]
    input_names: list[str]
    output_names: list[str]
    step: float | None = None


class Runs(NamedTuple):
    """Chosen columns as (time, columns) for each experiment, the table of their rows, and the time between rows."""

    values: list[Array]
    table: Table
    step: float | None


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
    clocks = time_columns(table, given) if isinstance(time, bool) else table.find([time])
    x_columns, y_columns = _roles(table, inputs, outputs, labels + clocks)
    runs = runs_of(table, x_columns + y_columns, labels, clocks[0] if clocks and time is not False else None)
    return Signals(
        [values[:, : len(x_columns)].copy() for values in runs.values],
        [values[:, len(x_columns) :].copy() for values in runs.values],
        [table.title(column) for column in x_columns],
        [table.title(column) for column in y_columns],
        runs.step,
    )


def time_columns(table: Table, taken: list[int]) -> list[int]:
    """The columns that seem to keep time, but for those `taken`; the most telling first."""
    clocks = clock.clocks(table, taken)
    steps = pd.Series(table.values(0)).diff().dropna()
    if 0 not in taken + clocks and steps.min() > 0:
        clocks.append(0)  # A first column that only rises is more likely uneven times than a signal.
    return clocks


def numeric_columns(table: Table, others: list[int], least: int) -> list[int]:
    """The columns with at least so many numbers, but for `others`."""
    return [i for i in range(len(table.names)) if i not in others and np.isfinite(table.values(i)).sum() >= least]


def runs_of(table: Table, columns: list[int], labels: list[int], time: int | None) -> Runs:
    """The checked numbers of `columns`, cut where the column in `labels` changes. The column `time` must run evenly."""
    table = table if time is None else table.without_empty_rows()
    values = table.numbers(columns)
    groups = pd.factorize(table.cells[labels[0]].ffill())[0] if labels else table.experiments
    changes = [] if groups is None else (np.flatnonzero(np.diff(groups[: len(values)])) + 1).tolist()
    spans = [slice(*span) for span in pairwise([0, *changes, len(values)])]
    step = None
    if time is not None and len(values) > len(spans):
        step = float(f"{clock.even_step(table, time, spans, _REMEDY):.{STEP_DIGITS}g}")
    return Runs([values[span] for span in spans], table, step)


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
        return numbered(array, count)
    if len(names) != count or not all(isinstance(name, str) for name in names):
        raise InputError(f"{list(names)} must be one name for each of the {count} channels of {array}.")
    return list(map(str, names))


def _roles(
    table: Table, inputs: Sequence[Column] | None, outputs: Sequence[Column] | None, others: list[int]
) -> tuple[list[int], list[int]]:
    free = numeric_columns(table, others, 2)
    x = table.find(inputs) if inputs is not None else [i for i in free if INPUT.fullmatch(table.names[i])]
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
