"""One matrix from an array file or a table, the way round that it was stored."""

from pathlib import Path

from seqtheory.core.errors import InputError, unknown
from seqtheory.numerics.arrays import Array
from seqtheory.readers.arrays import ARRAY_SUFFIXES, read_arrays, real_and_finite
from seqtheory.readers.files import read_table


def read_matrix(path: Path, variable: str | None = None, sheet: int | str | None = None) -> Array:
    """The named array, or the only one with several rows and columns; or all the numbers of a table."""
    is_array_file = path.suffix.lower() in ARRAY_SUFFIXES
    if variable is not None and not is_array_file:
        raise InputError(f"variable={variable} needs a .npz or .mat file, and {path.name} is none.")
    if sheet is not None or not is_array_file:
        return read_table(path, sheet).numbers()
    arrays = read_arrays(path)
    if variable is None:
        matrices = [name for name, array in arrays.items() if array.squeeze().ndim > 1] or list(arrays)
        if len(matrices) > 1:
            raise InputError(f"{path.name} holds the arrays {', '.join(matrices)}. Choose one with variable=NAME.")
        variable = matrices[0]
    if variable not in arrays:
        raise unknown(f"array of {path.name}:", variable, arrays)
    return real_and_finite(path, variable, arrays[variable])
