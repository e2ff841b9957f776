"""What the commands print. Users' text is never read as markup."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from seqtheory.analysis.curves import Curve, Point, curves, families, grouped, labels
from seqtheory.analysis.verdicts import bound_text, verdict
from seqtheory.engine.results import Results

MAX_TASKS = 8
MAX_ROWS = 40


def console(stderr: bool = False) -> Console:
    """A console that reads no markup, and does not wrap tables that go to a file."""
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 200
    return made


def say(text: str, stderr: bool = False) -> None:
    """Print a line."""
    console(stderr).print(text, soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table, without its empty columns."""
    body = list(rows)
    kept = [index for index in range(len(header)) if any(row[index] for row in body)]
    table = Table(box=None, pad_edge=False)
    for index in kept:
        table.add_column(header[index], overflow="fold")
    for row in body:
        table.add_row(*(row[index] for index in kept))
    console().print(table)


class _RecordProgress(Progress):
    """Counts records as they appear on disk, so it follows workers in other processes and on other machines."""

    pending: Sequence[str] = ()
    since = 0.0

    def get_renderables(self) -> Iterable[Any]:
        for task in self.tasks:
            self.pending = [path for path in self.pending if not self._written(path)]
            task.completed = (task.total or 0) - len(self.pending)
        return super().get_renderables()

    def _written(self, path: str) -> bool:
        return os.path.exists(path) and os.path.getmtime(path) >= self.since


@contextlib.contextmanager
def progress(pending: Sequence[str], total: int) -> Iterator[None]:
    """A progress bar over `total` trials, of which the record files `pending` are still to be written."""
    columns = "trials", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = _RecordProgress(*columns, console=console(stderr=True), refresh_per_second=2)
    bar.pending, bar.since = pending, time.time() - 1
    bar.add_task("trials", total=total)
    with bar:
        yield


def show_results(results: Results) -> None:
    """A compact table and the verdict for each task, then what was declined."""
    tasks = grouped(curves(results), lambda curve: curve.task)
    for task, same_task in list(tasks.items())[:MAX_TASKS]:
        say(f"\n{task}")
        named = [pair for family in families(same_task) for pair in zip(family, labels(family), strict=True)]
        rows = [_row(curve, label, point) for curve, label in named for point in curve.points]
        if len(rows) * min(len(tasks), MAX_TASKS) > 2 * MAX_ROWS:
            rows = [_row(curve, label, curve.points[-1]) for curve, label in named]
        show_table(["architecture", "solver", "budget", "params", "lower", "error", "ratio"], rows[:MAX_ROWS])
        say(verdict(same_task))
    if len(tasks) > MAX_TASKS:
        say(f"\n{len(tasks) - MAX_TASKS:,} more targets are in the report.")
    say("")
    unsolved = (row for row in results.rows if row["status"] in ("declined", "diverged"))
    reasons = Counter(f"{r['status']}: {r['architecture']} on {r['target']}: {r['reason']}" for r in unsolved)
    for reason, count in list(reasons.items())[:MAX_ROWS]:
        say(f"{count} {reason}")
    counts = Counter(row["status"] for row in results.rows)
    say(f"{counts.total():,} trials: {', '.join(f'{n:,} {status}' for status, n in counts.most_common())}")


def _row(curve: Curve, label: str, point: Point) -> list[str]:
    error = f"{point.error:.3g}"
    if point.rows[0]["from_below"]:
        error = f">= {error}"
    elif point.se:
        error += f" ± {point.se:.1g}"
    lower = bound_text(point.lower, "lower") or ""
    ratio = "floor" if point.error <= point.floor else f"{point.gap:.2f}" if point.gap else ""
    return [curve.family, label, f"{curve.axis} {point.x}", f"{point.parameters:,}", lower, error, ratio]


def show_failures(results: Results) -> None:
    """Every failed trial, with its reason."""
    if failures := results.failures:
        say(f"{len(failures):,} trials FAILED; each has its traceback in {results.store.root}/records/TRIAL.json", True)
    for record in failures:
        spec, names = record["spec"], record["labels"]
        where = {**spec["budget"], **({} if spec["seed"] is None else {"seed": spec["seed"]})}
        budget = " ".join(f"{key}={value}" for key, value in where.items())
        say(f"  {record['trial']} {names['architecture']} {budget} on {names['target']}: {record['reason']}", True)
