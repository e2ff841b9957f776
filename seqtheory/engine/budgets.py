"""From the keys under `budget` to the budgets that run."""

import itertools
import logging
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from seqtheory.core.architecture import Architecture, Budget
from seqtheory.core.errors import InputError, unknown
from seqtheory.core.problem import Problem
from seqtheory.core.rounding import BITS
from seqtheory.engine import registry
from seqtheory.engine.widest import SIZES, Limits, Widths

MAX_TRIALS = 1_000_000  # A hundred times the largest sweep that was timed.
MAX_SIZE = 10**18  # The table's integers have 64 bits.
log = logging.getLogger(__name__)


class Budgets(NamedTuple):
    """Those that run, in ascending order; the limits that chose each; and those that no width meets, with why."""

    chosen: Sequence[Budget]
    limits: Sequence[Limits] = ()
    unmet: Sequence[tuple[Budget, str]] = ()


def all_axes() -> list[str]:
    """The budget axes of every registered architecture."""
    return sorted({axis for entry in registry.entries("architecture").values() for axis in entry.value.axes})


def all_keys() -> list[str]:
    """Every key that `budget` takes."""
    return sorted({*all_axes(), *SIZES, BITS})


def width_keys(architectures: Sequence[Architecture]) -> set[str]:
    """The keys that set these architectures' widths. A size does not, where it is the name of an axis."""
    return {"width", *(set(SIZES) - {axis for architecture in architectures for axis in architecture.axes})}


def given_keys(budget: Mapping[str, Any], architectures: Sequence[Architecture]) -> dict[str, Any]:
    """The keys that have a value. Raises InputError for an unknown one, and for a size beside a width."""
    given = {key: values for key, values in budget.items() if values is not None}
    own = {axis for architecture in architectures for axis in architecture.axes}
    for key in sorted(given.keys() - own - {BITS}):
        if key in SIZES and "width" not in given:
            continue
        if key in SIZES and key not in all_axes():
            raise InputError(f"budget.{key} chooses the width, and budget.width is set too. Give one of them.")
        if key not in all_axes():
            raise unknown("budget axis", key, all_keys())
        log.warning(f"budget.{key} is not an axis of {', '.join(a.name for a in architectures)}, and is ignored there.")
    return given


def budgets(problem: Problem, given: Mapping[str, Any], repeats: int, is_served: bool) -> Budgets:
    """Every combination of the axes' values. With a size in place of the width, each gets its largest that fits.

    No width is looked for unless some solver serves the problem.
    """
    architecture = problem.architecture
    sizes = {
        name: integers(f"budget.{name}", given[name], 1, MAX_SIZE)
        for name in SIZES
        if name in given and name not in architecture.axes and "width" not in given
    }
    axes = {
        axis: integers(
            f"budget.{axis}",
            given[axis] if axis in given else architecture.ladder(axis, problem.target, problem.horizon),
            1,
            limit,
            f" for {architecture.name}",
        )
        for axis, (_, limit) in architecture.axes.items()
        if not (sizes and axis == "width")
    }
    if (count := repeats * math.prod(map(len, (axes | sizes).values()))) > MAX_TRIALS:
        raise InputError(f"The budgets and seeds give {count:,} trials; the limit is {MAX_TRIALS:,}.")
    if not sizes:
        return Budgets(list(_combinations(axes)))
    if not is_served:
        return Budgets([_unmet(others, limits) for others in _combinations(axes) for limits in _combinations(sizes)])
    return _fitted(problem, axes, sizes)


def _fitted(problem: Problem, axes: Mapping[str, list[int]], sizes: Mapping[str, list[int]]) -> Budgets:
    """Limits that give one width share its trial, which is noted under the last of them."""
    found: dict[tuple[tuple[str, int], ...], Limits] = {}
    unmet = []
    for others in _combinations(axes):
        widths = Widths(problem, others)
        for limits in _combinations(sizes):
            outcome = widths.widest(limits)
            if isinstance(outcome, str):
                unmet.append((_unmet(others, limits), outcome))
            else:
                found[tuple(outcome.items())] = limits
    order = sorted(found)
    return Budgets([dict(budget) for budget in order], [found[budget] for budget in order], unmet)


def _unmet(others: Budget, limits: Limits) -> Budget:
    """What stands for the budget of a declined trial that has no width."""
    return {**others, **{f"budget.{name}": limit for name, limit in limits.items()}}


def _combinations(values: Mapping[str, list[int]]) -> Iterator[dict[str, int]]:
    return (dict(zip(values, point, strict=True)) for point in itertools.product(*values.values()))


def integers(what: str, values: Any, low: int, high: int, remark: str = "") -> list[int]:
    """One whole number or several, each from `low` to `high`, in ascending order and without repeats."""
    many = isinstance(values, Iterable) and not isinstance(values, str)
    checked = set()
    for value in values if many else [values]:
        whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
        if not (whole and low <= value <= high):
            raise InputError(f"{what}={value}: expected a whole number from {low} to {high:,}{remark}.")
        checked.add(int(value))
        if len(checked) > MAX_TRIALS:
            raise InputError(f"{what} has more than {MAX_TRIALS:,} values.")
    if not checked:
        raise InputError(f"{what} is an empty list.")
    return sorted(checked)
