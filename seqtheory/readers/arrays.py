"""Named arrays in .npy, .npz and .mat files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array, Arrays

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
UNNAMED = "data"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises on a damaged file into an InputError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path.name} cannot be read as a {path.suffix or 'text'} file: {error}") from error


def read_arrays(path: Path) -> Arrays:
    """The numeric arrays of a file, dense, as float64 or complex128, in their stored shapes. Nothing is unpickled.

    The array of a .npy file is named "data". The fields of a MATLAB struct are named "struct.field".
    """
    with reading(path):
        stored = _mat_variables(path) if path.suffix.lower() == ".mat" else _numpy_variables(path)
        arrays = {name: array for key, value in stored.items() for name, array in _numeric(key, value)}
    if not arrays:
        raise InputError(f"{path.name} holds no array of numbers.")
    return arrays


def real_and_finite(path: Path, name: str, array: Array) -> Array:
    """`array`, or an InputError that names its first bad entry."""
    if np.iscomplexobj(array) and array.imag.any():
        raise InputError(f"{path.name}: {name} is complex; expected real numbers.")
    for position in np.argwhere(~np.isfinite(array))[:1]:
        raise InputError(f"{path.name}: {name} has NaN or infinity at index {position.tolist()}.")
    return array.real


def _numpy_variables(path: Path) -> Mapping[str, Any]:
    with path.open("rb") as file:
        stored = np.load(file, allow_pickle=False)
        if not isinstance(stored, np.ndarray):
            return dict(stored)
    return {name: stored[name] for name in stored.dtype.names} if stored.dtype.names else {UNNAMED: stored}


def _mat_variables(path: Path) -> Mapping[str, Any]:
    if scipy.io.matlab.matfile_version(str(path))[0] == 2:
        raise InputError(f"{path.name} is a version 7.3 MAT-file. Save it again with save(..., '-v7').")
    variables = scipy.io.loadmat(str(path), spmatrix=False)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _numeric(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    array = value.toarray() if hasattr(value, "toarray") else np.asarray(value)
    if array.dtype.names:
        for field in array.dtype.names:
            yield from _numeric(f"{name}.{field}", array[field])
    elif array.dtype.kind == "O" and array.size == 1 and array.item() is not value:
        yield from _numeric(name, array.item())
    elif array.dtype.kind in "biufc" and array.size:
        yield name, array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
