"""What a store already holds of a trial. Nothing is reused unless it is what the code would give now."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum

from seqtheory.core.solver import Job
from seqtheory.engine import registry
from seqtheory.engine.fingerprint import same
from seqtheory.engine.identity import is_built_in
from seqtheory.engine.ladder import Ladder
from seqtheory.engine.sizes import recorded_states
from seqtheory.engine.store import OWN_FIT, Record, Store

log = logging.getLogger(__name__)


class Work(IntEnum):
    """The first step that a trial still needs; it needs all the later ones too."""

    NONE = 0
    BOUNDS = 1
    SCORE = 2
    FIT = 3


def work_left(ladder: Ladder, job: Job, store: Store) -> Work:
    """A plugin's norm and bounds are applied again in every run: that is the only probe that covers them."""
    record = store.read(job.key)
    if ladder.declined:
        return Work.NONE if record and record.get("reason") == ladder.declined else Work.FIT
    if record and not (_has_outcome(record) and store.is_intact(record)):
        record = None
    if not (record and record["fit"] == OWN_FIT):
        fit = current_fit(ladder, job, store, checked=record)
        if fit is None:
            return Work.FIT
        if record is None or record["fit"] != fit["id"]:
            return Work.SCORE
    if not (ladder.norm and is_built_in(ladder.norm)):
        return Work.SCORE
    stored = record.get("bounds", {})
    has_bounds = {bound.name for bound in ladder.bounds} <= stored.keys() == standing(ladder, stored).keys()
    has_states = record.get("states") == recorded_states(ladder.problem, job.budget)
    is_whole = record["status"] == "ok" and has_bounds and has_states
    return Work.NONE if record["status"] == "diverged" or is_whole else Work.BOUNDS


def current_fit(ladder: Ladder, job: Job, store: Store, checked: Record | None = None) -> Record | None:
    """The trial's stored fit, unless its solver has since read other data, or it is damaged.

    An intact record that was scored on the fit, `checked`, spares reading the weights again.
    """
    fit = store.read_json(f"fits/{ladder.fits[job.key]}.json")
    if not (
        isinstance(fit, dict) and "id" in fit and same(fit["solver_data"], ladder.solver_data) == fit["solver_data"]
    ):
        return None
    return fit if (checked and checked["fit"] == fit["id"]) or store.is_intact(fit) else None


def standing(ladder: Ladder, stored: Record) -> Record:
    """The stored bounds that are built in, and neither revised nor withdrawn; and those whose plugin is absent."""
    revisions = dict.fromkeys(registry.entries("bound"))
    revisions |= {bound.name: bound.revision if is_built_in(bound) else None for bound in ladder.bounds}
    return {
        name: bound for name, bound in stored.items() if revisions.get(name, bound["revision"]) == bound["revision"]
    }


def assess(ladders: Sequence[Ladder], store: Store, force: bool = False) -> dict[str, Work]:
    """The work left of each trial. This writes nothing."""
    return {
        job.key: Work.FIT if force or _is_unproven(ladder, job, store) else work_left(ladder, job, store)
        for ladder in ladders
        for job in ladder.jobs
    }


def discard(ladders: Sequence[Ladder], store: Store, force: bool) -> None:
    """Mark the fits that `assess` did not accept, so that any process redoes them. Their rows stay until then."""
    for ladder in ladders:
        for job in ladder.jobs if ladder.solver else ():
            if force or _is_unproven(ladder, job, store):
                store.forget_fit(ladder.fits[job.key])
                if (record := store.read(job.key)) and record["fit"] == OWN_FIT:
                    store.write(record | {"fit": None})


def summary(work: Mapping[str, Work]) -> str:
    """How many trials are reused, as a sentence."""
    counts = Counter(work.values())
    reused, scored = counts[Work.NONE] + counts[Work.BOUNDS], counts[Work.SCORE]
    text = f"Reused {reused:,} of {len(work):,} trials" + (f", and the fits of {scored:,} more" if scored else "")
    return text + ("; force=true redoes them." if reused or scored else ".")


def announce(work: Mapping[str, Work]) -> None:
    """Log the summary, at a level that shows by default if anything was reused."""
    log.log(logging.WARNING if min(work.values(), default=Work.FIT) < Work.FIT else logging.INFO, summary(work))


def _is_unproven(ladder: Ladder, job: Job, store: Store) -> bool:
    return ladder.is_erratic or (job.key in ladder.unseen and store.exists(f"records/{job.key}.json"))


def _has_outcome(record: Record) -> bool:
    """A trial that a bound failed still has its measurement."""
    return "measurement" in record or record["status"] == "diverged"
