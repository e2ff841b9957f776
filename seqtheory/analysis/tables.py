"""What the studies read off a results table."""

import statistics
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.study import Series, Trials
from seqtheory.core.target import KernelTarget
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import tap_norm

if TYPE_CHECKING:
    import pandas as pd


def finished(results: Trials) -> "pd.DataFrame":
    """The rows that have a model."""
    return results.table[results.table.status == "ok"].copy()


def banded(label: str, points: Iterable[tuple[float, Sequence[float]]], **look: Any) -> Series:
    """The median of the values at each x, in a band from the least to the largest wherever they differ."""
    points = list(points)
    median, low, high = ([pick(values) for _, values in points] for pick in (statistics.median, min, max))
    band: dict[str, Any] = {"low": low, "high": high} if low != high else {}
    return Series(label, [x for x, _ in points], median, **band, **look)


def over_seeds(label: str, rows: "pd.DataFrame", x: str, y: str, **look: Any) -> Series:
    """`banded` for column y at each value of column x."""
    values = rows.dropna(subset=[x, y]).astype({x: float, y: float}).groupby(x)[y]
    return banded(label, values.agg(list).items(), **look)


def horizon_taps(problem: Problem) -> Array:
    """The kernel of a linear target on the problem's horizon; on all lags, as many as its preview shows."""
    if not isinstance(problem.target, KernelTarget):
        raise InputError(f"This study needs linear targets, and {problem.target.label} is not one.")
    if isinstance(problem.horizon, int):
        return problem.target.taps(problem.horizon)
    return problem.target.preview(problem.horizon)["kernel"]


def kernel_size(problem: Problem) -> float:
    """The l2 norm of `horizon_taps`."""
    return tap_norm(horizon_taps(problem), 2)
