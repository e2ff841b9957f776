"""An impulse response from a sound file, an array file or a table."""

import logging
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array
from seqtheory.readers.arrays import ARRAY_SUFFIXES, read_arrays, reading, real_and_finite

if TYPE_CHECKING:
    from seqtheory.readers.table import Table

Columns = Sequence[int | str] | None

STEP_TOLERANCE = 0.25
"""How far a step may be from the usual one: times are often written with few digits, and a lost row doubles a step."""

_CLOCK = re.compile(r"(t|n|time|timestamp|lag|delay|index|sample|seconds)([ _]?[\[(].*|[ _][mu]?s)?", re.IGNORECASE)

log = logging.getLogger(__name__)


class Response(NamedTuple):
    """The taps, as (lags, channels) or (lags, outputs, inputs), and the time between them if the file states it."""

    taps: Array
    dt: float | None = None


def read_kernel(path: Path, columns: Columns = None, sheet: int | str | None = None) -> Response:
    """The chosen columns of a file, or all but those that count time or lags."""
    if path.suffix.lower() == ".wav":
        return _read_sound(path, columns)
    if path.suffix.lower() in ARRAY_SUFFIXES:
        arrays = {name: array for name, array in read_arrays(path).items() if array.size > 1 or array.ndim == 3}
        chosen = list(arrays) if columns is None else [name for name in columns if isinstance(name, str)]
        if len(chosen) == 1 and chosen[0] in arrays and arrays[chosen[0]].ndim != 2:
            return Response(_whole_array(path, chosen[0], arrays[chosen[0]]))
        if any(array.ndim > 2 for array in arrays.values()):
            raise InputError(f"{path.name} holds the arrays {', '.join(arrays)}. Choose one, as in 'columns=[NAME]'.")
    from seqtheory.readers.files import read_table

    return _read_columns(read_table(path, sheet), columns)


def _whole_array(path: Path, name: str, array: Array) -> Array:
    if array.ndim > 3:
        raise InputError(f"{path.name}: {name} has shape {array.shape}; the most is (lags, outputs, inputs).")
    if array.ndim == 3 and array.shape[2] > 4 * max(array.shape[:2]):
        raise InputError(
            f"{path.name}: {name} has shape {array.shape}, which seems to have the lags last. "
            "Save it as (lags, outputs, inputs)."
        )
    return real_and_finite(path, name, array if array.ndim == 3 else array[:, None])


def _read_sound(path: Path, columns: Columns) -> Response:
    from scipy.io import wavfile

    with reading(path), warnings.catch_warnings(action="error", category=wavfile.WavFileWarning):
        warnings.filterwarnings("ignore", "Chunk .* not understood")
        rate, stored = wavfile.read(path)
    if not stored.size:
        raise InputError(f"{path.name} holds no samples.")
    samples = real_and_finite(path, "the sound", stored.astype(np.float64).reshape(len(stored), -1))
    if stored.dtype.kind in "iu":
        samples = samples / 2.0 ** (8 * stored.itemsize - 1) - (stored.dtype.kind == "u")
    channels = range(samples.shape[1])
    for column in set(columns or ()).difference(channels):
        raise InputError(f"{path.name} has no channel {column!r}. Its channels are {list(channels)}.")
    return Response(samples[:, list(columns or channels)], 1 / rate)  # type: ignore[index]


def _read_columns(table: "Table", columns: Columns) -> Response:
    everything = range(len(table.names))
    if len(table.cells) == 1 and not any(table.names) and columns is None:
        return Response(table.numbers().T)
    chosen = None if columns is None else table.find(columns)
    clocks = [i for i in everything if i not in (chosen or ()) and len(everything) > 1 and _is_clock(table, i)]
    if chosen is None:
        chosen = [i for i in everything if i not in clocks and not _holds_remarks(table, i)]
        _require_plain_channels(table, chosen)
    taps = table.numbers(chosen)
    if columns is None and clocks:
        log.warning(f"{table.source}: {', '.join(map(table.title, clocks))} counts time, and is not read as a channel.")
    steps = [_step_of(table, clock, len(taps)) for clock in clocks]
    return Response(taps, next((step for step in steps if step != 1), None))


def _is_clock(table: "Table", column: int) -> bool:
    """A column named as time, or one that grows in mostly equal steps, as no channel of a fading kernel does."""
    steps = np.diff(table.values(column))
    if len(steps) < 2 or not np.isfinite(steps[:2]).all():
        return False
    usual = np.nanmedian(steps)
    grows = usual > 0 and np.nanmax(table.values(column)) > 0
    return bool(_CLOCK.fullmatch(table.names[column]) or (grows and np.mean(np.abs(steps / usual - 1) < 0.1) > 0.75))


def _holds_remarks(table: "Table", column: int) -> bool:
    """Words without a digit among them. A column of numbers that could not be read must not pass for one."""
    cells = table.cells[column].dropna()
    return cells.dtype.kind not in "biufc" and len(cells) > 0 and not cells.astype(str).str.contains(r"\d").any()


def _require_plain_channels(table: "Table", chosen: list[int]) -> None:
    """Refuse what may be no channel: a first column that only grows, or a table that lies on its side."""
    first = table.values(0)
    growing = len(chosen) > 1 and chosen[0] == 0 and len(first) > 2 and first[-1] > max(first[0], 0)
    if (growing and (np.diff(first) >= 0).all()) or not 0 < len(chosen) <= len(first):
        raise InputError(
            f"Which columns of {table.source} are channels of the kernel? It has {len(first)} rows, one for each lag, "
            f"and the columns {table.listing()}. Give them by name or number, as in 'columns=[1]'."
        )


def _step_of(table: "Table", column: int, rows: int) -> float:
    """The step of a column of times, which must be even."""
    times = table.numbers([column])[:rows, 0]
    steps = np.diff(times)
    usual = float(np.median(steps))
    for row in np.flatnonzero((np.abs(steps - usual) > STEP_TOLERANCE * usual) | (steps <= 0)) + 1:
        raise InputError(
            f"{table.place(int(row))}: {table.title(column)} goes from {times[row - 1]:g} to {times[row]:g}, "
            "but a kernel needs one row for each lag, in rising order and equal steps."
        )
    step = float(times[-1] - times[0]) / len(steps)
    if not -0.5 < times[0] / step < 1.5:
        log.warning(f"{table.source}: {table.title(column)} starts at {times[0]:g}; that row is taken as lag 0.")
    return step
