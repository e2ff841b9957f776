"""Group trials into curves of error against budget, comparing like with like only."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from seqtheory.analysis.protocol import protocol
from seqtheory.core.architecture import Budget
from seqtheory.core.norm import ACCURACY_PARAMETERS, STANDARD_ERRORS, STANDARD_FAMILIES
from seqtheory.engine.registry import BUILT_IN
from seqtheory.engine.results import Results, is_recorded
from seqtheory.engine.store import Record

Row = dict[str, Any]
Unit = Literal["parameters", "states"]

_MADE = {"construct": "constructed", "gradient": "trained", "ridge": "fitted by ridge"}
DEGRADED = 2  # An error this many times the validation error is more than two samples differ by.


class Task(NamedTuple):
    """A target, norm and horizon. Only errors of the same task can be compared."""

    target: str
    norm: str
    horizon: int | str | None

    def __str__(self) -> str:
        lags = "" if self.horizon is None else f", {self.horizon} {'steps' if self.is_rate else 'lags'}"
        return f"{self.target} in {self.norm}{lags}"

    @property
    def is_rate(self) -> bool:
        """Whether the error is a share of wrong answers, which may be 0, and follows no law of approximation."""
        return self.norm == "error_rate"

    @property
    def quantity(self) -> str:
        """The error's name, for an axis."""
        return "error rate" if self.is_rate else f"{self.norm} error"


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


@dataclass(frozen=True)
class Curve:
    """One architecture and solver on one task, along one budget axis; the other axes are `fixed`.

    `protocol` says how a trained curve was trained. `is_built_in` is false for a plugin's architecture.
    """

    task: Task
    architecture: str
    solver: str
    method: str
    effort: str
    measure: str
    axis: str
    fixed: tuple[tuple[str, int], ...]
    points: Sequence[Point]
    diverged: Sequence[Row]
    protocol: str | None = None
    is_built_in: bool = False
    from_construction: bool = False

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.task, self.architecture, self.method, self.effort, self.measure, self.axis, self.fixed

    @property
    def family(self) -> str:
        """The architecture with its fixed axes: the curves that share this share a bracket."""
        return ", ".join([self.architecture, *(f"{axis} {value}" for axis, value in self.fixed)])

    @property
    def is_trained(self) -> bool:
        return self.solver == "gradient"

    @property
    def start(self) -> str:
        """Words to add to the solver's name."""
        return " from the construction" * self.from_construction

    @property
    def made(self) -> str:
        """How its models came about: "constructed", "trained", ..."""
        return _MADE.get(self.solver, f"solved by {self.solver}") + self.start


class Bracket(NamedTuple):
    """lower <= best possible error <= achieved at one budget, from every solver that ran it."""

    x: int
    lower: float | None
    achieved: float | None
    floor: float


class Constant(NamedTuple):
    """The error of the best constant predictor, and its standard error."""

    error: float
    se: float
    is_sampled: bool

    def __str__(self) -> str:
        return f"{'~' * self.is_sampled}{self.error:.3g}"


def ceiling(row: Row, standard_errors: float) -> float:
    """The error and so many standard errors. With few mistakes that is too little, so a rate gets its interval."""
    return max(row["error"] + standard_errors * (row["error_se"] or 0.0), row.get("error_high") or 0.0)


def grouped[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items by key, in order of first appearance."""
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def curves(results: Results) -> list[Curve]:
    """The curves in `results`. Each runs along the axis on which its trials take the most values."""
    solved = (row for row in results.rows if row["status"] in ("ok", "diverged"))
    shared = ("target", "norm", "horizon", "architecture", "solver", "method", "effort", "measure")

    def kind(row: Row) -> tuple[Any, ...]:
        return *(row[column] for column in shared), *results.records[row["trial"]]["spec"]["budget"]

    alike = grouped(solved, kind).values()
    return [curve for rows in alike for curve in _curves(rows, results.records)]


def _curves(rows: Sequence[Row], records: dict[str, Record]) -> Iterable[Curve]:
    """The curves of rows that differ only in budget and seed."""
    first, record = rows[0], records[rows[0]["trial"]]
    axes = list(record["spec"]["budget"])
    axis = max(axes, key=lambda name: len({row[name] for row in rows}))
    task = Task(first["target"], _quantity(first, record), first["horizon"])
    names = {column: first[column] for column in ("architecture", "solver", "method", "effort", "measure")}
    is_built_in = record["provenance"]["origins"]["architecture"] == BUILT_IN
    is_trained = first["solver"] == "gradient"
    asked = record["spec"]["solver"].get("parameters", {})
    from_construction = is_trained and asked.get("start") == "construction"
    for fixed, along in grouped(rows, lambda row: tuple((name, row[name]) for name in axes if name != axis)).items():
        diverged = [row for row in along if row["status"] == "diverged"]
        lost = Counter(row[axis] for row in diverged)
        finished = grouped((row for row in along if row["status"] == "ok"), lambda row: row[axis])
        points = []
        for x, seeds in sorted(finished.items()):
            stored, budget = records[seeds[0]["trial"]], {name: seeds[0][name] for name in axes}
            points.append(Point(x, budget, seeds, lost[x], stored.get("fit"), stored.get("states")))
        trained = protocol(along, axis, asked) if is_trained else None
        found = {"axis": axis, "fixed": fixed, "points": points, "diverged": diverged, "protocol": trained}
        yield Curve(task, **names, **found, is_built_in=is_built_in, from_construction=from_construction)


def _quantity(row: Row, record: Record) -> str:
    """The norm's family, with whatever else decides what it measures: "l2", "lp(p=16.0)"."""
    parameters = record["spec"]["norm"].get("parameters", {})
    shown = ", ".join(f"{key}={value}" for key, value in parameters.items() if key not in ACCURACY_PARAMETERS)
    name = f"{row['norm']}({shown})" if shown else row["norm"]
    edition = row["measure"].removeprefix(record["labels"]["norm"])  # " #code" where a norm's code has changed.
    return name if row["norm"] in STANDARD_FAMILIES else name + edition


def protocols(among: Iterable[Curve]) -> list[str]:
    """A sentence for each way in which these curves were trained."""
    alike = grouped((curve for curve in among if curve.protocol), lambda curve: curve.protocol)
    return [
        f"Training of {', '.join(dict.fromkeys(curve.architecture for curve in same))}: {protocol}."
        for protocol, same in alike.items()
    ]


def asks_states(same_task: Iterable[Curve]) -> bool:
    """Whether `budget.states` chose any of these widths."""
    return any(point.allowance("states") and point.states is not None for c in same_task for point in c.points)


def confidence_of(points: Iterable[Point]) -> float:
    """The least confidence of these points' lower bounds."""
    return min((point.confidence for point in points), default=1.0)


def best_constant(same_task: Iterable[Curve]) -> Constant | None:
    """The task's most precise measurement of it; None if no row holds one."""
    rows = [row for curve in same_task for point in curve.points for row in point.rows]
    found = [
        Constant(row["constant_error"], row["constant_se"] or 0.0, bool(row["constant_se"] or row["from_below"]))
        for row in rows
        if "constant_error" in row
    ]
    if not found:  # Rows of format 1 have it only in sampled l2, as the target's standard deviation.
        found = [Constant(row["target_std"], 0.0, True) for row in rows if row["norm"] == "l2" and "target_std" in row]
    return min(found, key=lambda constant: (constant.se, -constant.error), default=None)


def families(same_task: Iterable[Curve]) -> list[list[Curve]]:
    """One task's curves, in the groups that share a bracket."""
    return list(grouped((c for c in same_task if c.points), lambda c: (c.family, c.axis)).values())


def brackets(family: Iterable[Curve]) -> list[Bracket]:
    """The tightest bracket at each budget of a group from `families`."""
    by_x = grouped((point for curve in family for point in curve.points), lambda point: point.x)
    return [
        Bracket(
            x,
            max((point.lower for point in points if point.lower is not None), default=None),
            min((point.achieved for point in points if point.achieved is not None), default=None),
            min(point.floor for point in points),
        )
        for x, points in sorted(by_x.items())
    ]


def labels(among: Sequence[Curve]) -> list[str]:
    """The shortest names that tell the curves of one family apart."""
    names = [curve.solver + curve.start for curve in among]
    for part in ("method", "effort", "measure"):
        clashes = grouped(zip(names, among, strict=True), lambda pair: pair[0])
        differs = {name for name, pairs in clashes.items() if len({getattr(c, part) for _, c in pairs}) > 1}
        prefixes = ["" if part == "method" else f"{name}, " for name in names]
        names = [p + getattr(c, part) if n in differs else n for p, n, c in zip(prefixes, names, among, strict=True)]
    return names


def labelled(same_task: Iterable[Curve]) -> list[tuple[Curve, str]]:
    """One task's curves that have points, family by family, each with its label."""
    return [pair for family in families(same_task) for pair in zip(family, labels(family), strict=True)]
