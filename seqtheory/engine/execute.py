"""Run a ladder: skip what is finished, solve, measure, bound, save."""

import datetime
import importlib.metadata
import itertools
import math
import platform
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, astuple
from functools import cache

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound
from seqtheory.core.errors import BoundViolation
from seqtheory.core.norm import Measurement
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution
from seqtheory.engine import registry
from seqtheory.engine.plan import Ladder
from seqtheory.engine.references import references
from seqtheory.engine.results import CURVE, UNITS, best_bound, preview_name
from seqtheory.engine.store import Record, Store
from seqtheory.numerics.arrays import Arrays
from seqtheory.numerics.threads import one_blas_pool

Outcome = tuple[Record, Arrays, Arrays]
"""A record's status and numbers, the weights, and the evidence."""


def is_finished(ladder: Ladder, record: Record | None) -> bool:
    """Whether a stored record needs no more work: it did not fail, and it has today's bounds."""
    if record is None or record["status"] == "failed":
        return False
    stored = record.get("bounds", {})
    wanted = {bound.name for bound in ladder.bounds}
    return record["status"] != "ok" or wanted <= stored.keys() == _standing(ladder, stored).keys()


def _standing(ladder: Ladder, stored: Record) -> Record:
    """The stored bounds that have not since been revised or withdrawn. One whose plugin is absent stands."""
    revisions = dict.fromkeys(registry.entries("bound")) | {bound.name: bound.revision for bound in ladder.bounds}
    return {
        name: bound for name, bound in stored.items() if revisions.get(name, bound["revision"]) == bound["revision"]
    }


@one_blas_pool()
def execute(
    ladders: Sequence[Ladder], store: Store, runtime: Runtime, advance: Callable[[int], None] = lambda _: None
) -> None:
    """Give every job a record, telling `advance` how many more have one. Only a failure of the store is raised."""
    for problem, sharing in itertools.groupby(ladders, lambda ladder: ladder.problem):
        for ladder in sharing:
            _execute(ladder, store, runtime, advance)
        problem.forget()


def _execute(ladder: Ladder, store: Store, runtime: Runtime, advance: Callable[[int], None]) -> None:
    stored = {job.key: store.read(job.key) for job in ladder.jobs}
    pending = [job for job in ladder.jobs if not is_finished(ladder, stored[job.key])]
    advance(len(ladder.jobs) - len(pending))
    if not pending:
        return
    _save_inputs(ladder, store)
    measured = {key: record for key, record in stored.items() if record and "measurement" in record}
    provenance = _provenance(ladder)
    for job, (record, weights, evidence) in _outcomes(ladder, pending, measured, store, runtime):
        if "measurement" in record:
            record, evidence = _bracketed(ladder, job.budget, record, evidence)
        if "measurement" in record or "measurement" not in (store.read(job.key) or {}):  # Another sweep may have won.
            store.write({**ladder.describe(job), "provenance": provenance, **record}, weights, evidence)
        advance(1)


def _save_inputs(ladder: Ladder, store: Store) -> None:
    store.create()
    for component in ladder.components:
        store.attach(component)
    problem = ladder.problem
    name = preview_name(problem.target.spec, problem.horizon)
    if not ladder.declined and not store.exists(f"{name}.safetensors"):
        try:
            preview = problem.target.preview(problem.horizon)
        except Exception:  # The target's trials fail the same way, and record why.
            return
        store.write_arrays(name, preview)


def _outcomes(
    ladder: Ladder, jobs: Sequence[Job], measured: dict[str, Record], store: Store, runtime: Runtime
) -> Iterator[tuple[Job, Outcome]]:
    """A model that is already measured is never solved for again: a new, revised or faulty bound does not cost it."""
    if ladder.declined:
        yield from ((job, ({"status": "declined", "reason": ladder.declined}, {}, {})) for job in jobs)
        return
    for job in (job for job in jobs if job.key in measured):
        weights, evidence = (store.read_arrays(f"{folder}/{job.key}") for folder in ("weights", "evidence"))
        yield job, (measured[job.key], weights, evidence)
    for job, solution, seconds in _solutions(ladder, [job for job in jobs if job.key not in measured], runtime):
        try:
            outcome = _measured(ladder, solution, seconds) if isinstance(solution, Solution) else _failure(solution)
        except Exception as error:
            outcome = _failure(error)
        yield job, outcome


def _solutions(
    ladder: Ladder, jobs: Sequence[Job], runtime: Runtime
) -> Iterator[tuple[Job, Solution | Exception, float]]:
    """Solve the jobs together; after an exception, solve the rest one by one, so that only the culprit fails."""
    assert ladder.solver
    left = {job.key: job for job in jobs}
    start = time.perf_counter()
    try:
        for solution in ladder.solver.solve(ladder.problem, jobs, runtime) if jobs else ():
            yield left.pop(solution.job.key), solution, solution.seconds or time.perf_counter() - start
            start = time.perf_counter()
        if left:
            raise RuntimeError(f"solver {ladder.solver.name} gave no solution")
    except Exception as error:
        for job in left.values():
            yield from [(job, error, 0.0)] if len(jobs) == 1 else _solutions(ladder, [job], runtime)


def _failure(error: Exception) -> Outcome:
    reason = f"{type(error).__name__}: {error}"
    return {"status": "failed", "reason": reason, "traceback": "".join(traceback.format_exception(error))}, {}, {}


def _measured(ladder: Ladder, solution: Solution, seconds: float) -> Outcome:
    assert ladder.norm
    start = time.perf_counter()
    problem, budget = ladder.problem, solution.job.budget
    record: Record = {"details": solution.details}
    evidence = {CURVE + name: curve for name, curve in solution.curves.items()}
    weights = dict(solution.weights)
    broken = next((name for name, array in weights.items() if not np.isfinite(array).all()), None)
    diverged = solution.diverged or (broken and f"{broken} is not finite")
    if not diverged:
        model = problem.model(budget, solution.weights)
        measurement = ladder.norm.measure(problem, model)
        if not math.isfinite(measurement.error):
            diverged = "the model's error is not finite"
    if diverged:
        return record | {"status": "diverged", "reason": diverged, "seconds": seconds}, {}, evidence
    if model.units:
        weights |= {UNITS + name: values for name, values in model.units._asdict().items()}
    record |= {
        "measurement": asdict(measurement) | {"details": measurement.details | references(problem, ladder.norm, model)},
        "parameters": int(problem.architecture.count(budget, solution.weights)),
        "signature": list(astuple(model.signature)),
        "seconds": seconds + time.perf_counter() - start,
    }
    return record, weights, evidence


def _bracketed(ladder: Ladder, budget: Budget, record: Record, evidence: Arrays) -> tuple[Record, Arrays]:
    """Add the bounds that a measured record lacks. It is `ok` only if they all agree with its error."""
    bounds, evidence = _standing(ladder, record.get("bounds", {})), dict(evidence)
    try:
        for bound in ladder.bounds:
            if bound.name not in bounds:
                bounds[bound.name], certificate = _claim(ladder.problem, bound, budget)
                evidence |= {f"{bound.name}/{key}": array for key, array in certificate.items()}
        require_consistent(bounds, Measurement(**record["measurement"]))
    except Exception as error:
        return record | _failure(error)[0] | {"bounds": {}}, evidence
    return record | {"status": "ok", "reason": None, "traceback": None, "bounds": bounds}, evidence


def _claim(problem: Problem, bound: Bound, budget: Budget) -> tuple[Record, Arrays]:
    claim = problem.shared((bound.name, *budget.items()), lambda: bound.evaluate(problem, budget))
    if claim and math.isnan(claim.value):
        raise BoundViolation(f"bound {bound.name} is NaN")
    value = float(claim.value) if claim and math.isfinite(claim.value) else None
    described = {key: getattr(bound, key) for key in ("side", "source", "revision", "always_drawn")}
    return {"value": value, **described}, claim.certificate if claim else {}


def require_consistent(bounds: Record, measurement: Measurement) -> None:
    """Raise BoundViolation if a lower bound exceeds the error or an upper bound, by more than rounding."""
    (lower, source), (upper, other) = best_bound(bounds, "lower"), best_bound(bounds, "upper")
    if lower is not None and lower > measurement.ceiling:
        raise BoundViolation(f"the error {measurement.error:.9g} is below the lower bound {lower:.9g} ({source})")
    if lower is not None and upper is not None and lower > Measurement(upper, floor=measurement.floor).ceiling:
        raise BoundViolation(f"the upper bound {upper:.9g} ({other}) is below the lower bound {lower:.9g} ({source})")


def _provenance(ladder: Ladder) -> Record:
    known = ((c.kind, registry.entries(c.kind).get(c.name)) for c in ladder.components)
    origins = {kind: entry.origin.rpartition("/")[2] if entry else "unregistered" for kind, entry in known}
    return {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "origins": origins,
        **_versions(),
    }


@cache
def _versions() -> dict[str, str]:
    packages = ("seqtheory", "numpy", "scipy", "torch")
    return {"python": platform.python_version(), **{name: importlib.metadata.version(name) for name in packages}}
