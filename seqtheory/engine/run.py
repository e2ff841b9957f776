"""Run planned ladders into a store, and what follows once they are all done."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from seqtheory.core.component import digest
from seqtheory.core.progress import progress
from seqtheory.core.solver import Runtime
from seqtheory.core.study import Study
from seqtheory.engine.execute import execute
from seqtheory.engine.identity import is_built_in
from seqtheory.engine.ladder import Ladder
from seqtheory.engine.results import Results, preview_name
from seqtheory.engine.reuse import assess, discard
from seqtheory.engine.store import Store, checksum, to_json, unless_read_only


def runtime_for(store: Store, trainer: Mapping[str, Any] | None) -> Runtime:
    """The runtime of sweeps into `store`."""
    return Runtime(store.root / "checkpoints" if store.root else None, dict(trainer or {}))


def run(ladders: Sequence[Ladder], store: Store, runtime: Runtime, force: bool = False, shown: bool = False) -> Results:
    """Execute the ladders, and return their trials. With `force`, nothing that is stored of them is reused.

    If `shown`, a long run has a progress bar.
    """
    work = assess(ladders, store, force)
    with unless_read_only(is_optional=not any(work.values())):
        prepare(ladders, store, force)
        before, pending = store.written, sum(map(bool, work.values()))
        with progress(pending if shown else 0, "trials", lambda: store.written - before):
            execute([ladder for ladder in ladders if any(work[job.key] for job in ladder.jobs)], store, runtime)
    results = collect(ladders, store)
    results.work = work
    return results


def prepare(ladders: Sequence[Ladder], store: Store, force: bool) -> None:
    """What one process does before any executes: save the inputs and the limits asked for, and discard old fits."""
    components = {id(part): part for ladder in ladders for part in ladder.components}
    attachments = {name: value for part in components.values() for name, value in part.attachments()}
    discard(ladders, store, force)
    store.create()
    for name, value in attachments.items():
        store.attach(name, value)
    if limits := {trial: dict(each) for ladder in ladders for trial, each in ladder.limits.items()}:
        store.write_json(f"limits/{digest(limits)}.json", limits)
    problems = {preview_name(one.specs["target"], one.problem.horizon): one.problem for one in ladders if one.solver}
    for name, problem in problems.items():
        try:
            preview = problem.target.preview(problem.horizon)
        except Exception:  # The target's trials fail the same way, and record why.
            continue
        store.write_arrays(name, preview)


def collect(ladders: Sequence[Ladder], store: Store) -> Results:
    """The stored trials of the ladders."""
    trials = dict.fromkeys(job.key for ladder in ladders for job in ladder.jobs)
    live = [(ladder.specs[part.kind], part) for ladder in ladders for part in ladder.components]
    return Results(store, trials, [*live, *((bound.spec, bound) for ladder in ladders for bound in ladder.bounds)])


def save_study(study: Study, results: Results) -> None:
    """Run a study and store its charts, unless it is built in, and they were made from the same numbers."""
    name = f"studies/{study.name}.json"
    numbers = {
        trial: [record.get(key) for key in ("fit", "measurement", "bounds")]
        for trial, record in results.records.items()
    }
    source = checksum(to_json([study.spec, sorted(numbers.items())]))
    if not is_built_in(study) or (results.store.read_json(name) or {}).get("source") != source:
        charts = [asdict(chart) for chart in study.charts(results)]
        results.store.write_json(name, {"source": source, "trials": sorted(numbers), "charts": charts})
