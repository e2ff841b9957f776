"""An impulse response from a sound file, an array file or a table."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array
from seqtheory.readers import clock
from seqtheory.readers.arrays import ARRAY_SUFFIXES, read_arrays, reading, real_and_finite
from seqtheory.readers.files import read_table
from seqtheory.readers.table import Table

Columns = Sequence[int | str] | None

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
    return _read_columns(read_table(path, sheet), columns)


def _whole_array(path: Path, name: str, array: Array) -> Array:
    if array.ndim > 3:
        raise InputError(f"{path.name}: {name} has shape {array.shape}; the most is (lags, outputs, inputs).")
    if array.ndim == 3 and array.shape[2] > 4 * max(array.shape[:2]):  # so many more inputs than lags are implausible
        raise InputError(
            f"{path.name}: {name} has shape {array.shape}, which seems to have the lags last. "
            "Save it as (lags, outputs, inputs)."
        )
    return real_and_finite(path, name, array if array.ndim == 3 else array[:, None])


def _read_sound(path: Path, columns: Columns) -> Response:
    with reading(path), warnings.catch_warnings(action="error", category=scipy.io.wavfile.WavFileWarning):
        warnings.filterwarnings("ignore", "Chunk .* not understood")
        rate, stored = scipy.io.wavfile.read(path)
    if not stored.size:
        raise InputError(f"{path.name} holds no samples.")
    samples = real_and_finite(path, "the sound", stored.astype(np.float64).reshape(len(stored), -1))
    if stored.dtype.kind in "iu":
        samples = samples / 2.0 ** (8 * stored.itemsize - 1) - (stored.dtype.kind == "u")
    channels = range(samples.shape[1])
    for column in set(columns or ()).difference(channels):
        raise InputError(f"{path.name} has no channel {column!r}. Its channels are {list(channels)}.")
    return Response(samples[:, list(columns or channels)], 1 / rate)  # type: ignore[index]


def _read_columns(table: Table, columns: Columns) -> Response:
    if len(table.cells) == 1 and not any(table.names) and columns is None:
        return Response(table.numbers().T)
    chosen = table.find(columns or ())
    clocks = clock.clocks(table, chosen, fading=True) if len(table.names) > 1 else []
    if columns is None:
        chosen = [i for i in range(len(table.names)) if i not in clocks and not _holds_remarks(table, i)]
        _require_plain_channels(table, chosen)
    taps = table.numbers(chosen)
    if not clocks:
        return Response(taps)
    if columns is None:
        log.warning(f"{table.source}: {', '.join(map(table.title, clocks))} counts time, and is not read as a channel.")
    remedy = "A kernel needs one row for each lag, in rising order and equal steps."
    checked = clocks[:1] if columns else clocks  # What is left out unasked must be time indeed.
    step, *_ = [clock.even_step(table, column, [slice(0, len(taps))], remedy) for column in checked]
    start = table.values(clocks[0])[0]
    if not -0.5 < start / step < 1.5:  # lags count from 0 or from 1
        log.warning(f"{table.source}: {table.title(clocks[0])} starts at {start:g}; that row is taken as lag 0.")
    return Response(taps, step if 0 < step != 1 else None)


def _holds_remarks(table: Table, column: int) -> bool:
    """Words without a digit among them. A column of numbers that could not be read must not pass for one."""
    cells = table.cells[column].dropna()
    return cells.dtype.kind not in "biufc" and len(cells) > 0 and not cells.astype(str).str.contains(r"\d").any()


def _require_plain_channels(table: Table, chosen: list[int]) -> None:
    """Refuse what may be no channel: a column named as time, a first one that only grows, or a table on its side."""
    first = table.values(0)
    grows = 0 in chosen and len(first) > 2 and first[-1] > max(first[0], 0) and (np.diff(first) >= 0).all()
    may_be_time = grows or any(clock.TIME.fullmatch(table.names[i]) for i in chosen)
    if (may_be_time and len(chosen) > 1) or not 0 < len(chosen) <= len(first):
        raise InputError(
            f"Which columns of {table.source} are channels of the kernel? It has {len(first)} rows, one for each lag, "
            f"and the columns {table.listing()}. Give them by name or number, as in 'columns=[1]'."
        )
