"""DataFrames and Series as a recording's arrays, under the checks that a file gets."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from seqtheory.core.errors import InputError
from seqtheory.readers.signals import read_signals
from seqtheory.readers.table import Column, Table

type Frame = pd.DataFrame | pd.Series


def arrays_of_frames(
    x: Frame,
    y: Frame | None,
    inputs: Column | Sequence[Column] | None = None,
    outputs: Column | Sequence[Column] | None = None,
    time: Column | bool = True,
    experiment: Column | None = None,
    **others: Any,
) -> dict[str, Any]:
    """A recording's parameters, from frames of inputs and of outputs, or from one frame and its columns' roles."""
    frame = pd.DataFrame(x)
    if y is not None:
        if inputs is not None or outputs is not None:
            raise InputError("Give either x and y, or one DataFrame with inputs= and outputs=.")
        if not x.index.equals(y.index):
            raise InputError(f"x and y must have the same rows, but their indexes differ ({len(x)} and {len(y)} rows).")
        count, frame = frame.shape[1], pd.concat([frame, pd.DataFrame(y)], axis=1)
        inputs, outputs = range(count), range(count, frame.shape[1])
    roles = ([columns] if isinstance(columns, int | str) else columns for columns in (inputs, outputs))
    signals = read_signals(table_of_frame(frame, time is True), next(roles), next(roles), time, experiment)
    named = {"inputs": signals.input_names, "outputs": signals.output_names, "dt": signals.step}
    return {"x": signals.x if signals.input_names else None, "y": signals.y, **named, **others}


def table_of_frame(frame: pd.DataFrame, with_index: bool) -> Table:
    """The columns, and after them the index if it holds times or rising numbers, in which `dropna` leaves gaps."""
    if frame.empty:
        raise InputError("The DataFrame is empty.")
    names = [name if isinstance(name, str) else "" for name in frame.columns]
    cells = frame.reset_index(drop=True).set_axis(range(len(names)), axis=1)
    index = frame.index
    if isinstance(index, pd.PeriodIndex):
        index = index.astype("int64")
    elif isinstance(index, pd.TimedeltaIndex):
        index = index.total_seconds()
    counts = index.dtype.kind in "iuf" and index.is_monotonic_increasing and index.is_unique
    if isinstance(index, pd.DatetimeIndex) or (with_index and counts and not isinstance(index, pd.RangeIndex)):
        cells[len(names)] = index
        names.append("index")
    return Table("the DataFrame", tuple(names), cells)
