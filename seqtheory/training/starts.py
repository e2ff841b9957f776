"""Where a training starts, if not at random: at a construction, or at the weights in a results folder."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from seqtheory.core.architecture import LOGITS, Budget
from seqtheory.core.component import Component
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime
from seqtheory.core.target import DataTarget
from seqtheory.engine.choose import candidates
from seqtheory.engine.results import UNITS, is_recorded
from seqtheory.engine.store import Record, Store
from seqtheory.numerics.arrays import Arrays


def construction(problem: Problem) -> Any:
    """The solver that `solver=construct` would use, or None."""
    return candidates("solver", "construct").pick(problem)[0]


def constructed(problem: Problem, job: Job, runtime: Runtime) -> Arrays:
    """The construction's weights."""
    solver = construction(problem)
    own = Job(job.budget, (job.seed or 0) if solver.is_random(problem) else None)

    def construct() -> Arrays:
        weights = next(solver.solve(problem, [own], runtime)).weights
        return {name: np.array(array, order="C") for name, array in weights.items()}

    return problem.shared(("constructed start", own.seed, *job.budget.items()), construct)


def stored(problem: Problem, folder: str, job: Job) -> Arrays:
    """The weights in `folder` from which a job goes on: its own seed's, or else those of the first seed there."""
    path = Path(folder).expanduser()
    weights = Store(path if path.is_dir() else path.parent).arrays(_record(problem, folder, job), "weights")
    return {name: array for name, array in weights.items() if not name.startswith((UNITS, LOGITS))}


def first_seed(problem: Problem, folder: str, job: Job) -> int | None:
    """The seed that drew the weights of which the job's start descends; None if they were constructed."""
    record = _record(problem, folder, job)
    seed = record.get("details", {}).get("start_seed")
    return record["spec"]["seed"] if seed is None else seed


def saw_validation(problem: Problem, start: str, job: Job) -> bool:
    """Whether the job's start was fitted to the validation rows of its recording, as all are but the trained."""
    if start == "random" or not isinstance(problem.target, DataTarget):
        return False
    if start == "construction":
        return True
    record = _record(problem, start, job)
    is_trained = record["solver"] == "gradient" and record["details"].get("validation_error") is not None
    return _is_recorded(record) and not is_trained


def _is_recorded(record: Record) -> bool:
    return is_recorded(record["measurement"]["details"])


def _record(problem: Problem, folder: str, job: Job) -> Record:
    by_seed = stored_records(problem, folder, job.budget)
    return by_seed.get(job.seed) or next(iter(by_seed.values()))


def stored_records(problem: Problem, folder: str, budget: Budget) -> dict[int | None, Record]:
    """By seed, the folder's trial of this architecture and budget: of this target, if it has any."""
    unset = dict.fromkeys(budget, 1)  # An architecture may have gained a depth since the model was stored.
    fitting = [record for record in _usable(problem, folder) if unset | record["spec"]["budget"] == dict(budget)]
    own = [record for record in fitting if _is(record["spec"]["target"], problem.target)]
    if isinstance(problem.target, DataTarget) and not own and any(map(_is_recorded, fitting)):
        raise InputError(
            f"solver.start: the models in {folder} were fitted to another recording or split, so they may have seen "
            "this one's test rows. Start from a model of this same recording, or of a synthetic target."
        )
    by_seed: dict[int | None, list[Record]] = {}
    for record in sorted(own or fitting, key=lambda record: (record["spec"]["seed"] or 0, record["trial"])):
        by_seed.setdefault(record["spec"]["seed"], []).append(record)
    if not by_seed:
        shape = ", ".join(f"{axis} {value}" for axis, value in budget.items())
        raise InputError(f"solver.start: {folder} has no {problem.architecture.label} of {shape} with these channels.")
    for records in [*by_seed.values(), *([fitting] if None in by_seed else [])]:
        if len({str(record["files"].get("weights")) for record in records}) > 1:
            trials = ", ".join(f"{record['trial']} ({record['labels']['solver']})" for record in records[:4])
            raise InputError(f"solver.start: several models in {folder} fit: {trials}. Give FOLDER/TRIAL.")
    return {seed: records[0] for seed, records in by_seed.items()}


def _usable(problem: Problem, start: str) -> list[Record]:
    """The finished trials of the architecture, but for those that themselves went on from this folder."""

    def read() -> list[Record]:
        path = Path(start).expanduser()
        store = Store(path if path.is_dir() else path.parent)
        records = store.records(None if path.is_dir() else [path.name])
        if not records:
            raise InputError(f"solver.start={start}: expected random, construction, or a folder of results.")
        return [
            record
            for record in records
            if record["status"] == "ok"
            and _is(record["spec"]["architecture"], problem.architecture)
            and record["signature"] == list(problem.target.signature)  # type: ignore[call-overload]
            and record["spec"]["solver"]["parameters"].get("start") != path.resolve().name
        ]

    return problem.shared(("stored starts", start), read)


def _is(stored_spec: Record, component: Component) -> bool:
    """Whether the spec is the component's. A parameter that is newer than the spec must be at its default."""
    spec, stored = component.spec, stored_spec["parameters"]
    if stored_spec["name"] != spec["name"]:
        return False
    unknown = spec["parameters"].keys() - stored.keys()
    newer = [field for field in dataclasses.fields(component) if field.name in unknown]
    is_default = all(getattr(component, field.name) == field.default for field in newer)
    return stored.items() <= spec["parameters"].items() and is_default
