"""A point of a curve: the trials of one budget, over their seeds."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from seqtheory.core.architecture import Budget
from seqtheory.core.norm import STANDARD_ERRORS
from seqtheory.core.rounding import BITS
from seqtheory.engine.results import is_recorded

Row = dict[str, Any]
Unit = Literal["parameters", "states"]

DEGRADED = 2  # An error this many times the validation error is more than two samples differ by.


@dataclass(frozen=True)
class Point:
    """The finished trials of one budget, one for each seed, and the number of other seeds that `diverged`.

    `fit` names the first seed's weights, which several efforts and norms may score. `states` is the declared state.
    """

    x: int
    budget: Budget
    rows: Sequence[Row]
    diverged: int = 0
    fit: str | None = None
    states: int | None = None

    @property
    def errors(self) -> list[float]:
        return [row["error"] for row in self.rows]

    @property
    def error(self) -> float:
        """The median over the finished seeds."""
        return statistics.median(self.errors)

    @property
    def is_random(self) -> bool:
        return self.rows[0]["seed"] is not None

    @property
    def lineages(self) -> list[list[Row]]:
        """The rows, in groups that are independent: together are those that went on from one seed's stored weights."""
        firsts = grouped(self.rows, lambda row: id(row) if row.get("start_seed") is None else row["start_seed"])
        return list(firsts.values())

    @property
    def bits(self) -> int | None:
        """Those of each number of its state, if that is rounded."""
        return self.budget.get(BITS)

    @property
    def is_sampled(self) -> bool:
        return any(row["error_kind"] == "sampled" for row in self.rows)

    @property
    def is_certain(self) -> bool:
        """Whether neither a seed nor a test sample sways the error."""
        return not (self.is_random or self.is_sampled)

    @property
    def from_below(self) -> bool:
        return any(row["from_below"] for row in self.rows)

    @property
    def at_floor(self) -> bool:
        return self.error <= self.floor and not self.from_below

    @property
    def is_recorded(self) -> bool:
        """Whether the test rows are a recording's."""
        return is_recorded(self.rows[0])

    @property
    def interval(self) -> tuple[float, float] | None:
        """For a rate of mistakes, the ends of the 95% intervals of the seeds that give its median."""
        if any(row.get("error_high") is None for row in self.rows):
            return None
        low = statistics.median_low(row["error_low"] for row in self.rows)
        return low, statistics.median_high(row["error_high"] for row in self.rows)

    @property
    def validation(self) -> float | None:
        """The median validation error of the finished seeds, if each has one."""
        errors = [row["validation_error"] for row in self.rows if row.get("validation_error") is not None]
        return statistics.median(errors) if len(errors) == len(self.rows) else None

    @property
    def achieved(self) -> float | None:
        """An error that a saved model does not exceed, allowing for sampling. Estimates from below give none."""
        known = (row for row in self.rows if not row["from_below"])
        return min((ceiling(row, STANDARD_ERRORS) for row in known), default=None)

    @property
    def se(self) -> float | None:
        """The largest standard error of one seed's test sample. It says nothing of the spread over seeds."""
        return max(row["error_se"] or 0.0 for row in self.rows) or None

    @property
    def floor(self) -> float:
        return max(row["floor"] for row in self.rows)

    @property
    def parameters(self) -> int:
        return max(row["parameters"] for row in self.rows)

    def size(self, unit: Unit) -> int:
        """The parameters, or the states of a point that has them."""
        size = self.parameters if unit == "parameters" else self.states
        assert size is not None
        return size

    def allowance(self, unit: Unit) -> int | None:
        """The `budget.parameters` or `budget.states` that chose this width, if one did."""
        return max(row.get(f"budget.{unit}") or 0 for row in self.rows) or None

    @property
    def lower(self) -> float | None:
        return self.rows[0]["lower"]

    @property
    def confidence(self) -> float:
        """The probability that `lower` holds: 1 for a proof."""
        return self.rows[0].get("lower_confidence") or 1.0

    @property
    def upper(self) -> float | None:
        return self.rows[0]["upper"]

    @property
    def gap(self) -> float | None:
        """error / lower, where both are above rounding."""
        return self.error / self.lower if self.lower and min(self.lower, self.error) > self.floor else None

    @property
    def spread(self) -> str | None:
        """The seeds and their range, in words; None for a deterministic solver."""
        if not self.is_random:
            return None
        starts = len(self.lineages)
        shared = f" from {starts} start{'s' * (starts > 1)}" * (starts < len(self.rows))
        several = f"{len(self.rows)} seeds{shared}, {min(self.errors):.3g} to {max(self.errors):.3g}"
        return (several if len(self.rows) > 1 else "1 seed") + f", and {self.diverged} diverged" * bool(self.diverged)

    @property
    def extrapolation(self) -> str | None:
        """A warning if the scored output can depend on more steps than any training sequence had.

        A model that is not time invariant depends on the whole scored run, and one with a window on that much of it.
        A recurrent one may forget in time, so it is marked only if it does worse than its validation promised.
        """
        row = self.rows[0]
        span = row.get("run_length") or (row["horizon"] if isinstance(row["horizon"], int) else math.inf)
        if row.get("time_invariant") is not False:
            span = min(span, row.get("window_length") or (0 if self._holds_up() else math.inf))
        if not row.get("length") or span <= row["length"]:
            return None
        scored = f"{span:,}" if span < math.inf else "all lags"
        return f"extrapolated: trained on {row['length']:,} steps, scored on {scored}"

    def _holds_up(self) -> bool:
        """Whether the error is shown to be near the validation error or, for want of one, below a constant's."""
        row = self.rows[0]
        if self.validation is None:
            return self.error <= row.get("constant_error", math.inf)
        is_same_norm = row["norm"] == "l2" or row.get("loss") == "kernel"
        return is_same_norm and self.error <= DEGRADED * self.validation * row.get("output_scale", 1) + self.floor


def ceiling(row: Row, standard_errors: float) -> float:
    """The error and so many standard errors. With few mistakes that is too little, so a rate gets its interval."""
    return max(row["error"] + standard_errors * (row["error_se"] or 0.0), row.get("error_high") or 0.0)


def grouped[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items by key, in order of first appearance."""
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def confidence_of(points: Iterable[Point]) -> float:
    """The least confidence of these points' lower bounds."""
    return min((point.confidence for point in points), default=1.0)
