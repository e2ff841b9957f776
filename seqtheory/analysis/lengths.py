"""Error against length: fits that were scored at several horizons."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from seqtheory.analysis.claims import shape_text
from seqtheory.analysis.curves import Curve, labels
from seqtheory.analysis.points import Point, Row, grouped
from seqtheory.engine.results import Results
from seqtheory.engine.store import OWN_FIT


class Scores(NamedTuple):
    """The same fits, one for each seed, at ascending horizons: a point's `x` is its horizon.

    `curve` is the one that holds them at the first. A horizon at which every seed diverged has a point without rows.
    """

    curve: Curve
    points: Sequence[Point]

    @property
    def finished(self) -> list[Point]:
        return [point for point in self.points if point.rows]

    @property
    def length(self) -> int | None:
        """The length that they were trained on, if the solver says."""
        return self.finished[0].rows[0].get("length")


def shared_fits(among: Iterable[Curve], results: Results) -> list[list[Scores]]:
    """For each target and norm that has any, the models whose very weights were scored at several numbers of lags."""
    rows = [
        (curve, row)
        for curve in among
        if isinstance(curve.task.horizon, int)
        for row in [*(row for point in curve.points for row in point.rows), *curve.diverged]
    ]

    def fit(row: Row) -> Any:
        return results.records[row["trial"]].get("fit")

    def budget(row: Row) -> Any:
        return results.records[row["trial"]]["spec"]["budget"]

    def model(curve: Curve, row: Row) -> tuple[Any, ...]:
        names = curve.task.target, curve.task.norm, curve.architecture, curve.method, curve.effort, curve.measure
        return *names, *budget(row).items()

    fits = grouped(rows, lambda pair: (model(*pair), fit(pair[1])))
    runs = [sorted(pairs, key=lambda pair: pair[1]["horizon"]) for (_, key), pairs in fits.items() if _is_shared(key)]
    found = []
    for seeds in grouped(runs, lambda run: (model(*run[0]), *(row["horizon"] for _, row in run))).values():
        curve, first = seeds[0][0]
        points = [_point([row for _, row in pairs], budget(first)) for pairs in zip(*seeds, strict=True)]
        if len(points) > 1 and any(point.rows for point in points):
            found.append(Scores(curve, points))
    return list(grouped(found, lambda scores: scores.curve.task[:2]).values())


def names(same_target: Sequence[Scores]) -> list[str]:
    """Each one's architecture and shape, and its solver where there are several."""
    solvers = labels([scores.curve for scores in same_target])
    axes = grouped(same_target, lambda scores: scores.curve.architecture)
    found = []
    for (curve, points), solver in zip(same_target, solvers, strict=True):
        budgets = [other.points[0].budget for other in axes[curve.architecture]]
        shown = {a: v for a, v in points[0].budget.items() if a == curve.axis or any(b[a] != v for b in budgets)}
        found.append(", ".join([curve.architecture, shape_text(shown), *[solver] * (len(set(solvers)) > 1)]))
    return found


def _is_shared(fit: str | None) -> bool:
    return fit not in (None, OWN_FIT)


def _point(rows: Sequence[Row], budget: Any) -> Point:
    finished = [row for row in rows if row["status"] == "ok"]
    return Point(rows[0]["horizon"], budget, finished, len(rows) - len(finished))
