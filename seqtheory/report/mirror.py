"""Mirror a store to Weights & Biases: one run a curve. The store stays the record; this is a view of it."""

import contextlib
import netrc
import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from filelock import FileLock

from seqtheory.analysis.curves import Curve, best_constant, curves, families
from seqtheory.analysis.points import Point, grouped
from seqtheory.analysis.rates import rate_of
from seqtheory.analysis.verdicts import TrainingGap, training_gaps
from seqtheory.core.component import digest
from seqtheory.core.errors import InputError, unknown
from seqtheory.engine.results import COLUMNS, Results

MODES = ("offline", "online", "none")
LEDGER = "wandb/sent.json"
PRIVATE: dict[str, Any] = {
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "disable_git": True,
    "save_code": False,
    "console": "off",
    "host": "anon",
    "silent": True,
}


@dataclass(frozen=True)
class Destination:
    """Where runs go. `group` defaults to the name of the results folder."""

    mode: str = "offline"
    project: str = "seqtheory"
    entity: str | None = None
    group: str | None = None

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise unknown("logger", self.mode, MODES)
        if self.mode == "online":
            require_login()


def require_login() -> None:
    """Raise InputError unless W&B credentials are on this machine. No server is asked."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if netrc.netrc(os.environ.get("NETRC")).authenticators(host):
            return
    raise InputError(
        "Weights & Biases needs a login: run `wandb login` or set WANDB_API_KEY. Or keep logger=offline, and send the "
        "results later with `seqtheory upload DIR`."
    )


def mirror(results: Results, destination: Destination) -> int:
    """Log each curve that the destination has not yet seen whole. Returns how many runs were written.

    A curve keeps its run id. Online, its run is resumed with the new points; offline, where W&B cannot resume, the
    run's folder is replaced.
    """
    store = results.store
    if store.root is None:
        raise InputError("Only results with a folder can go to Weights & Biases: give the sweep an `out`.")
    if destination.mode == "none":
        return 0
    with FileLock(store.root / ".wandb.lock"):
        ledger = store.read_json(LEDGER) or {"store": uuid.uuid4().hex, "runs": {}}
        todo = []
        for curve, gaps in _with_gaps(results):
            run_id = digest([ledger["store"], destination.entity, destination.project, curve.identity])
            seen = ledger["runs"].setdefault(f"{destination.mode}/{run_id}", [])
            points = {digest(m): (p, m) for p in curve.points for m in [_metrics(curve, p, gaps.get(p.x))]}
            if points.keys() - set(seen):
                todo.append((curve, run_id, points, seen))
        if not todo:
            return 0
        store.write_json(LEDGER, ledger)
        try:
            with _session(store.root / "wandb"):
                for curve, run_id, points, seen in todo:
                    fresh = [pair for key, pair in points.items() if destination.mode == "offline" or key not in seen]
                    _log_run(results, destination, curve, run_id, fresh)
                    seen[:] = points
        finally:
            store.write_json(LEDGER, ledger)
    return len(todo)


def _with_gaps(results: Results) -> Iterator[tuple[Curve, dict[int, TrainingGap]]]:
    for same_task in grouped(curves(results), lambda curve: curve.task).values():
        for family in families(same_task):
            gaps = training_gaps(family)
            yield from ((curve, {gap.point.x: gap for gap in gaps if gap.curve is curve}) for curve in family)


@contextlib.contextmanager
def _session(folder: Path) -> Iterator[None]:
    """Keep all of W&B's files under `folder`, and its error reports off."""
    before = dict(os.environ)
    os.environ.update({f"WANDB_{name}_DIR": str(folder / name.lower()) for name in ("DATA", "CACHE", "ARTIFACT")})
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    users_run = wandb.run
    try:
        yield
    finally:
        if users_run is None:
            wandb.teardown()
            shutil.rmtree(folder / "cache" / "wandb" / "logs", ignore_errors=True)
        os.environ.clear()
        os.environ.update(before)


def _metrics(curve: Curve, point: Point, gap: TrainingGap | None) -> dict[str, float]:
    metrics = {
        "budget": point.x,
        "states": point.states,
        curve.axis: point.x,
        "parameters": point.parameters,
        "error": point.error,
        "error_min": min(point.errors),
        "error_max": max(point.errors),
        "error_se": point.se,
        "lower": point.lower,
        "lower_confidence": None if point.lower is None else point.confidence,
        "upper": point.upper,
        "error_over_lower": point.gap,
        "seeds": len(point.rows),
        "diverged": point.diverged or None,
        "extrapolated": 1 if point.extrapolation else None,
        "constant_error": constant.error if (constant := best_constant([curve])) else None,
    }
    if gap:
        metrics |= {"unavoidable": gap.unavoidable, "left_on_the_table": gap.left}
    return {key: value for key, value in metrics.items() if value is not None}


def _log_run(
    results: Results,
    destination: Destination,
    curve: Curve,
    run_id: str,
    points: Sequence[tuple[Point, dict[str, float]]],
) -> None:
    import wandb

    root = results.store.root
    assert root
    online = destination.mode == "online"
    for outdated in [] if online else (root / "wandb").glob(f"offline-run-*-{run_id}"):
        shutil.rmtree(outdated)
    described = {key: getattr(curve, key) for key in ("architecture", "solver", "method", "effort", "axis", "protocol")}
    with wandb.init(
        mode="online" if online else "offline",
        dir=root,
        id=run_id,
        resume="allow" if online else None,
        reinit="create_new",
        project=destination.project,
        entity=destination.entity,
        group=destination.group or root.name,
        job_type=curve.solver,
        name=f"{curve.task}: {curve.family}, {curve.solver}",
        config={"task": str(curve.task), **curve.task._asdict(), **described, **dict(curve.fixed)},
        settings=wandb.Settings(**PRIVATE),
    ) as run:
        for key in dict.fromkeys(key for _, metrics in points for key in metrics if key != "budget"):
            run.define_metric(key, step_metric="budget")
        run.define_metric("loss/*", step_metric="training_step")
        for _, metrics in points:
            run.log(metrics)
        for step, losses in sorted(_losses(results, curve, [point for point, _ in points]).items()):
            run.log({"training_step": step, **losses})
        rows = [*(row for point in curve.points for row in point.rows), *curve.diverged]
        table = wandb.Table(list(COLUMNS), [[row.get(column) for column in COLUMNS] for row in rows])
        if not online:  # As a plain file of the run: an artifact would be noted by its absolute path.
            table.bind_to_run(run, "results", run.step)
        run.log({"results": table})
        if rate := rate_of(curve):
            run.summary.update({"law": rate.law, "rate": rate.c, "rate_low": rate.low, "rate_high": rate.high})

    if not online:  # Its logs name the user's folders.
        shutil.rmtree(Path(run.dir).parent / "logs", ignore_errors=True)


def _losses(results: Results, curve: Curve, points: Sequence[Point]) -> dict[float, dict[str, float]]:
    by_step: dict[float, dict[str, float]] = defaultdict(dict)
    for row in (row for point in points for row in point.rows if curve.is_trained):
        loss = results.curves(row["trial"]).get("loss")
        for step, value in [] if loss is None else loss.tolist():
            by_step[step][f"loss/{curve.axis}={row[curve.axis]},seed={row['seed']}"] = value
    return by_step
