"""Run planned ladders into a store, and what follows once they are all done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from filelock import FileLock

from seqtheory.core.component import digest
from seqtheory.core.solver import Runtime
from seqtheory.core.study import Study
from seqtheory.engine.execute import execute
from seqtheory.engine.plan import Ladder
from seqtheory.engine.results import Results
from seqtheory.engine.store import Store


def runtime_for(store: Store, trainer: Mapping[str, Any] | None) -> Runtime:
    """The runtime of sweeps into `store`."""
    return Runtime(store.root / "checkpoints" if store.root else None, dict(trainer or {}))


def run(
    ladders: Sequence[Ladder], store: Store, runtime: Runtime, advance: Callable[[int], None] = lambda _: None
) -> Results:
    """Execute the ladders, and return their trials."""
    execute(ladders, store, runtime, advance)
    return collect(ladders, store)


def collect(ladders: Sequence[Ladder], store: Store) -> Results:
    """The stored trials of the ladders."""
    trials = dict.fromkeys(job.key for ladder in ladders for job in ladder.jobs)
    return Results(
        store, trials, [component for ladder in ladders for component in [*ladder.components, *ladder.bounds]]
    )


def save_study(study: Study, results: Results) -> None:
    """Run a study and store its charts, unless they were already made from the same trials and bounds."""
    name = f"studies/{study.name}.json"
    bounds = {trial: record["bounds"] for trial, record in results.records.items() if record["status"] == "ok"}
    source = digest([study.spec, bounds])
    if (results.store.read_json(name) or {}).get("source") != source:
        results.store.write_json(name, {"source": source, "charts": [asdict(chart) for chart in study.charts(results)]})


def refresh_csv(store: Store, fresh: Results | None = None) -> Results:
    """Rewrite results.csv from all of a folder's records, and return them. The lock lets the last writer see all.

    `fresh` saves reading the folder again where it is all that the folder holds.
    """
    assert store.root
    with FileLock(store.root / ".lock"):
        everything = fresh if fresh and fresh.records.keys() == set(store.names("records")) else Results(store)
        everything.write_csv(store.root / "results.csv")
    return everything
