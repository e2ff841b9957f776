"""Run a ladder: skip what is finished, solve, measure, bound, save."""

import datetime
import importlib.metadata
import itertools
import json
import math
import platform
import time
import traceback
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple
from functools import cache

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound
from seqtheory.core.errors import BoundViolation, Unmeasurable
from seqtheory.core.norm import Measurement
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution
from seqtheory.engine import registry
from seqtheory.engine.fingerprint import Data, same
from seqtheory.engine.identity import fingerprint_of
from seqtheory.engine.ladder import Ladder
from seqtheory.engine.references import references
from seqtheory.engine.results import CURVE, UNITS, best_bound
from seqtheory.engine.reuse import Work, current_fit, standing, work_left
from seqtheory.engine.sizes import recorded_states
from seqtheory.engine.store import Record, Store, to_json, without_folders
from seqtheory.numerics.arrays import Arrays
from seqtheory.numerics.threads import one_blas_pool


@one_blas_pool()
def execute(ladders: Sequence[Ladder], store: Store, runtime: Runtime) -> None:
    """Give every job a record. Only a failure of the store is raised."""
    for problem, sharing in itertools.groupby(ladders, lambda ladder: ladder.problem):
        used = {problem}
        for ladder in sharing:
            _execute(ladder, store, runtime)
            used.add(ladder.scored)
        for each in used:
            each.forget()


def _execute(ladder: Ladder, store: Store, runtime: Runtime) -> None:
    work = {job.key: work_left(ladder, job, store) for job in ladder.jobs}
    if not any(work.values()):
        return
    store.create()
    provenance = _provenance(ladder)
    for job, record in _outcomes(ladder, work, store, runtime):
        if "measurement" in record:
            record = _bracketed(ladder, job.budget, record, store)
        elif record["status"] == "failed" and work_left(ladder, job, store) <= Work.BOUNDS:
            continue  # Another sweep has finished it meanwhile.
        store.write({**ladder.describe(job), "provenance": provenance, "fit": None, "files": {}, **record})


def _outcomes(ladder: Ladder, work: Mapping[str, Work], store: Store, runtime: Runtime) -> Iterator[tuple[Job, Record]]:
    """Each unfinished trial's record, but for its bounds. What is stored of it is not made again."""
    unsolved = {}
    for job in (job for job in ladder.jobs if work[job.key]):
        if ladder.declined:
            yield job, {"status": "declined", "reason": ladder.declined}
        elif work[job.key] == Work.BOUNDS and (record := store.read(job.key)):
            yield job, record
        elif fit := current_fit(ladder, job, store):
            yield job, _scored(ladder, job.budget, fit, store)
        else:
            unsolved[ladder.fits[job.key]] = job
    jobs = [job._replace(key=key) for key, job in unsolved.items()]
    for job, solution, seconds in _solutions(ladder, jobs, runtime):
        if isinstance(solution, Solution):
            yield unsolved[job.key], _saved(ladder, job, solution, seconds, store)
        else:
            yield unsolved[job.key], _failure(solution)


def _solutions(
    ladder: Ladder, jobs: Sequence[Job], runtime: Runtime
) -> Iterator[tuple[Job, Solution | Exception, float]]:
    """Solve the jobs together; after an exception, solve the rest one by one, so that only the culprit fails."""
    if not (jobs and ladder.solver):
        return
    left = {job.key: job for job in jobs}
    start = time.perf_counter()
    try:
        for solution in ladder.solver.solve(ladder.problem, jobs, runtime):
            yield left.pop(solution.job.key), solution, solution.seconds or time.perf_counter() - start
            start = time.perf_counter()
        if left:
            raise RuntimeError(f"solver {ladder.solver.name} gave no solution")
    except Exception as error:
        for job in left.values():
            yield from [(job, error, 0.0)] if len(jobs) == 1 else _solutions(ladder, [job], runtime)


def _storable(weights: Arrays) -> Arrays:
    """Raises for what is no array of numbers, which is the trial's failure and not the store's."""
    arrays = {name: np.array(array, order="C") for name, array in weights.items()}
    for name in (name for name, array in arrays.items() if array.dtype.kind not in "biufc"):
        raise TypeError(f"the weight {name} is not an array of numbers")
    return arrays


def _failure(error: Exception) -> Record:
    reason, trace = f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))
    return {"status": "failed", "reason": without_folders(reason), "traceback": without_folders(trace)}


def _saved(ladder: Ladder, job: Job, solution: Solution, seconds: float, store: Store) -> Record:
    """Store a fit, and score it."""
    try:
        model = ladder.problem.model(job.budget, _storable(solution.weights))
        units = {UNITS + name: values for name, values in model.units._asdict().items()} if model.units else {}
        weights = model.weights | units
        curves = _storable({CURVE + name: curve for name, curve in solution.curves.items()})
        fit: Record = {
            "id": uuid.uuid4().hex,
            "diverged": str(solution.diverged) if solution.diverged else model.diverged,
            "details": json.loads(to_json(solution.details)),
            "seconds": float(seconds),
            "solver_data": ladder.problem.shared(ladder, lambda: _unchanged_data(ladder)),
        }
    except Exception as error:
        return _failure(error)
    fit["files"] = store.add_arrays("weights", {} if fit["diverged"] else weights)
    fit["files"] |= store.add_arrays("evidence", curves)
    store.write_json(f"fits/{job.key}.json", fit)
    store.clear_scratch(job.key)
    return _scored(ladder, job.budget, fit, store)


def _unchanged_data(ladder: Ladder) -> Data:
    """The solver's data that its first solution left alone. The others are caches or logs."""
    return same(ladder.solver_data, fingerprint_of(*ladder.solvers).data)


def _scored(ladder: Ladder, budget: Budget, fit: Record, store: Store) -> Record:
    """Measure a fit's weights, as they are stored. With `bits`, a grid for its state is fitted and stored first."""
    assert ladder.norm
    problem, start = ladder.scored, time.perf_counter()
    record = {key: fit[key] for key in ("details", "seconds", "files")} | {"fit": fit["id"]}
    if fit["diverged"]:
        return record | {"status": "diverged", "reason": fit["diverged"]}
    if ladder.bits:  # It was measured before the rounding, so it must not choose among precisions.
        record["details"] = {key: value for key, value in fit["details"].items() if key != "validation_error"}
    weights = {name: array for name, array in store.arrays(fit, "weights").items() if not name.startswith(UNITS)}
    try:
        grid = _grid(ladder, budget, weights)
        model = problem.model(ladder.scored_budget(budget), weights | grid)
        measurement = ladder.norm.measure(problem, model)
        if not math.isfinite(measurement.error):
            return record | {"status": "diverged", "reason": "the model's error is not finite"}
        details = measurement.details | references(problem, ladder.norm, model)
        record |= {
            "measurement": asdict(measurement) | {"details": details},
            "parameters": model.parameters,
            "signature": list(astuple(model.signature)),
            "seconds": fit["seconds"] + time.perf_counter() - start,
        }
    except Unmeasurable as error:
        return record | {"status": "declined", "reason": str(error)}
    except Exception as error:
        return record | _failure(error)
    return record | {"files": fit["files"] | store.add_arrays("grid", grid)}


def _grid(ladder: Ladder, budget: Budget, weights: Arrays) -> Arrays:
    if not ladder.bits:
        return {}
    from seqtheory.engine.calibration import calibrated  # imports torch

    return calibrated(ladder.problem, ladder.problem.model(budget, weights), ladder.bits)


def _bracketed(ladder: Ladder, budget: Budget, record: Record, store: Store) -> Record:
    """Add the state and the bounds that a measured record lacks. It is `ok` only if they all agree with its error."""
    bounds = standing(ladder, record.get("bounds", {}))
    certificates: Arrays = {}
    try:
        for bound in ladder.bounds:
            if bound.name not in bounds:
                bounds[bound.name], certificate = _claim(ladder.scored, bound, ladder.scored_budget(budget))
                certificates |= {f"{bound.name}/{key}": array for key, array in certificate.items()}
        require_consistent(bounds, Measurement(**record["measurement"]))
    except Exception as error:
        return record | _failure(error) | {"bounds": {}}
    evidence = store.add_arrays("evidence", certificates and store.arrays(record, "evidence") | certificates)
    files = record["files"] | evidence
    found = {"bounds": bounds, "files": files, "states": recorded_states(ladder.problem, budget)}
    return record | {"status": "ok", "reason": None, "traceback": None} | found


def _claim(problem: Problem, bound: Bound, budget: Budget) -> tuple[Record, Arrays]:
    claim = problem.shared((bound.name, *budget.items()), lambda: bound.evaluate(problem, budget))
    if claim and math.isnan(claim.value):
        raise BoundViolation(f"bound {bound.name} is NaN")
    value = float(claim.value) if claim and math.isfinite(claim.value) else None
    described = {key: getattr(bound, key) for key in ("side", "source", "revision", "always_drawn")}
    if claim and claim.confidence < 1:
        described["confidence"] = float(claim.confidence)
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
