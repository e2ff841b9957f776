"""Where a training starts, if not at random: at a construction, or at the weights in a results folder."""

from pathlib import Path
from typing import Any

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime
from seqtheory.engine.choose import candidates
from seqtheory.engine.results import UNITS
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
    by_seed = stored_records(problem, folder, job.budget)
    path = Path(folder).expanduser()
    weights = Store(path if path.is_dir() else path.parent).arrays(
        by_seed.get(job.seed) or next(iter(by_seed.values())), "weights"
    )
    return {name: array for name, array in weights.items() if not name.startswith(UNITS)}


def stored_records(problem: Problem, folder: str, budget: Budget) -> dict[int | None, Record]:
    """By seed, the folder's trial of this architecture and budget: of this target, if it has any."""
    fitting = [record for record in _usable(problem, folder) if record["spec"]["budget"] == dict(budget)]
    own = [record for record in fitting if _is(record["spec"]["target"], problem.target.spec)]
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
            and _is(record["spec"]["architecture"], problem.architecture.spec)
            and record["signature"] == list(problem.target.signature)  # type: ignore[call-overload]
            and record["spec"]["solver"]["parameters"].get("start") != path.resolve().name
        ]

    return problem.shared(("stored starts", start), read)


def _is(stored_spec: Record, spec: Record) -> bool:
    return all(stored_spec[key] == spec[key] for key in ("name", "parameters"))
