"""Names for the array types used in annotations, and their precision."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Arrays = dict[str, Array]


def epsilon_of(array: Array) -> float:
    """The machine epsilon of the array's type; for integers, that of float64."""
    return float(np.finfo(array.dtype if array.dtype.kind == "f" else float).eps)
