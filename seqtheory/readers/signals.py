"""From a table to experiments: which columns are inputs, outputs and time, and whether time runs evenly."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array
from seqtheory.readers import clock
from seqtheory.readers.table import Column, Table

_SUFFIX = r"[ _]?\d*\s*([\[(].*[\])])?"
_INPUT = re.compile(rf"(u|x|in){_SUFFIX}|input.*", re.IGNORECASE)
_OUTPUT = re.compile(rf"(y|out){_SUFFIX}|output.*", re.IGNORECASE)
_REMEDY = "Resample the data, label separate runs with experiment=COLUMN, or give time=false to ignore time."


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
    clocks = clock.clocks(table, given) if isinstance(time, bool) else table.find([time])
    steps = pd.Series(table.values(0)).diff().dropna()
    if isinstance(time, bool) and 0 not in given + clocks and steps.min() > 0:
        clocks.append(0)  # A first column that only rises is more likely uneven times than a signal.
    x_columns, y_columns = _roles(table, inputs, outputs, labels + clocks)
    timed = clocks and time is not False
    table = table.without_empty_rows() if timed else table
    values = table.numbers(x_columns + y_columns)
    groups = pd.factorize(table.cells[labels[0]].ffill())[0] if labels else table.experiments
    changes = [] if groups is None else (np.flatnonzero(np.diff(groups[: len(values)])) + 1).tolist()
    spans = [slice(*span) for span in pairwise([0, *changes, len(values)])]
    if timed:
        clock.even_step(table, clocks[0], spans, _REMEDY)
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
