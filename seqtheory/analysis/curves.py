"""Group trials into curves of error against budget, comparing like with like only."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from seqtheory.core.architecture import Budget
from seqtheory.engine.results import Results

Row = dict[str, Any]
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Task(NamedTuple):
    """A target, norm and horizon. Only errors of the same task can be compared."""

    target: str
    norm: str
    horizon: int | str | None

    def __str__(self) -> str:
        lags = {None: "", "all": ", all lags"}.get(self.horizon, f", {self.horizon} lags")  # type: ignore[arg-type]
        return f"{self.target} in {self.norm}{lags}"


@dataclass(frozen=True)
class Point:
    """The finished trials of one budget, one for each seed. `error` is their median."""

    x: int
    budget: Budget
    rows: Sequence[Row]

    @property
    def errors(self) -> list[float]:
        return [row["error"] for row in self.rows]

    @property
    def error(self) -> float:
        return statistics.median(self.errors)

    @property
    def achieved(self) -> float | None:
        """The least error that a model is known to have: estimates from below do not count."""
        return min((row["error"] for row in self.rows if not row["from_below"]), default=None)

    @property
    def se(self) -> float | None:
        return max(row["error_se"] or 0.0 for row in self.rows) or None

    @property
    def floor(self) -> float:
        return max(row["floor"] for row in self.rows)

    @property
    def parameters(self) -> int:
        return max(row["parameters"] for row in self.rows)

    @property
    def lower(self) -> float | None:
        return self.rows[0]["lower"]

    @property
    def upper(self) -> float | None:
        return self.rows[0]["upper"]

    @property
    def gap(self) -> float | None:
        """error / lower, where both are above rounding."""
        return self.error / self.lower if self.lower and min(self.lower, self.error) > self.floor else None


@dataclass(frozen=True)
class Curve:
    """One architecture and solver on one task, along one budget axis; the other axes are `fixed`."""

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


class Bracket(NamedTuple):
    """lower <= best possible error <= achieved at one budget, from every solver that ran it."""

    x: int
    parameters: int
    lower: float | None
    achieved: float | None
    floor: float


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items by key, in order of first appearance."""
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def curves(results: Results) -> list[Curve]:
    """The curves in `results`. Each runs along the axis on which its trials take the most values."""
    solved = (row for row in results.rows if row["status"] in ("ok", "diverged"))
    shared = ("target", "norm", "horizon", "architecture", "solver", "method", "effort", "measure")
    found = []
    for key, rows in grouped(solved, lambda row: tuple(row[column] for column in shared)).items():
        axes = list(results.records[rows[0]["trial"]]["spec"]["budget"])
        axis = max(axes, key=lambda name: len({row[name] for row in rows}))
        others = [name for name in axes if name != axis]
        for fixed, along in grouped(rows, lambda row: tuple((name, row[name]) for name in others)).items():  # noqa: B023
            finished = grouped((row for row in along if row["status"] == "ok"), lambda row: row[axis])  # noqa: B023
            points = [Point(x, {name: seeds[0][name] for name in axes}, seeds) for x, seeds in sorted(finished.items())]
            diverged = [row for row in along if row["status"] == "diverged"]
            found.append(Curve(Task(*key[:3]), key[3], key[4], key[5], key[6], key[7], axis, fixed, points, diverged))
    return found


def families(same_task: Iterable[Curve]) -> list[list[Curve]]:
    """One task's curves, in the groups that share a bracket."""
    return list(grouped((c for c in same_task if c.points), lambda c: (c.family, c.axis)).values())


def brackets(family: Iterable[Curve]) -> list[Bracket]:
    """The tightest bracket at each budget of a group from `families`."""
    by_x = grouped((point for curve in family for point in curve.points), lambda point: point.x)
    return [
        Bracket(
            x,
            max(point.parameters for point in points),
            max((point.lower for point in points if point.lower is not None), default=None),
            min((point.achieved for point in points if point.achieved is not None), default=None),
            min(point.floor for point in points),
        )
        for x, points in sorted(by_x.items())
    ]


def labels(among: Sequence[Curve]) -> list[str]:
    """The shortest names that tell the curves of one family apart."""
    names = [curve.solver for curve in among]
    for part in ("method", "effort", "measure"):
        clashes = grouped(zip(names, among, strict=True), lambda pair: pair[0])
        differs = {name for name, pairs in clashes.items() if len({getattr(c, part) for _, c in pairs}) > 1}
        prefixes = ["" if part == "method" else f"{name}, " for name in names]
        names = [p + getattr(c, part) if n in differs else n for p, n, c in zip(prefixes, names, among, strict=True)]
    return names
