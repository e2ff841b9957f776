"""Recompute a store's numbers from its weights and certificates."""

from collections.abc import Iterator
from typing import NamedTuple

from seqtheory.core.component import digest
from seqtheory.core.norm import Measurement
from seqtheory.core.problem import Problem
from seqtheory.engine.execute import require_consistent
from seqtheory.engine.registry import BUILT_IN, Unregistered
from seqtheory.engine.results import Results
from seqtheory.engine.snapshot import NotStored
from seqtheory.engine.store import OWN_FIT, Record
from seqtheory.numerics.threads import one_blas_pool

NOT_CHECKED = "not checked"  # How the message begins where a trial's code is not at hand.
TOLERANCE = 1e-6  # Relative: far above what differs between machines, and below the digits that are printed.


class Defect(NamedTuple):
    """A stored number that could not be confirmed."""

    trial: str
    message: str


@one_blas_pool()
def verify(results: Results) -> list[Defect]:
    """Check every finished trial: its key, its data, its parameter count, its error, and each of its bounds."""
    defects = [Defect(name, "the file is damaged") for name in sorted(results.store.damaged)]
    problem, current = None, None
    for row in results.rows:
        if row["status"] != "ok":
            continue
        trial, spec = row["trial"], results.record(row["trial"])["spec"]
        try:
            key = [row["norm"], *(spec.get(k) for k in ("target", "architecture", "horizon", "effort", "rounding"))]
            if key != current:
                problem, current = results.problem(trial), key
            assert problem
            for message in _disagreements(results, trial, problem):  # What is found before an exception is kept.
                defects.append(Defect(trial, message))
        except Unregistered as error:
            defects.append(Defect(trial, _without_plugin(results.record(trial), error)))
        except NotStored as error:
            defects.append(Defect(trial, f"{NOT_CHECKED}: {error}"))
        except Exception as error:
            defects.append(Defect(trial, f"{type(error).__name__}: {error}"))
    return defects


def _without_plugin(record: Record, error: Unregistered) -> str:
    """Where the missing component came from, as far as the record tells, and how to load it."""
    is_named = record["spec"].get(error.kind, {}).get("name") == error.name  # Else it is a parameter of another.
    origin = record["provenance"]["origins"].get(error.kind) if is_named else None
    fault = f"{NOT_CHECKED}: the {error.kind} {error.name!r} is not loaded"
    if origin == "unregistered":
        return f"{fault}, and was in no plugin. Run its sweep again, and give its results to st.verify"
    if origin and origin != BUILT_IN and not origin.endswith(".py"):
        return f"{fault}. Install the plugin {origin}, or load its file with --plugin FILE.py or st.register"
    file = origin if origin and origin.endswith(".py") else "FILE.py"
    return f"{fault}. Add --plugin {file}, or call st.register({file!r})"


def _disagreements(results: Results, trial: str, problem: Problem) -> Iterator[str]:
    record, norm = results.record(trial), results.component(trial, "norm")
    if digest(record["spec"]) != trial:
        yield "the record does not match its key"
    parts = [problem.target, results.component(trial, "architecture"), norm]
    revised = [part.name for part in parts if part.revision != record["spec"][part.kind]["revision"]]
    model = results.fitted(trial)
    with_buffers = problem.architecture.count(model.budget, model.weights) if record["fit"] == OWN_FIT else None
    if record["parameters"] not in (model.parameters, with_buffers):  # Format 1 counted a plugin's buffers.
        yield f"the weights hold {model.parameters} parameters, not {record['parameters']}"
    stored, fresh = Measurement(**record["measurement"]), norm.remeasure(problem, model)
    slack = max(stored.floor, fresh.floor) + TOLERANCE * stored.error
    if not (fresh.error <= stored.error + slack and _least(stored) <= _least(fresh) + slack):
        yield f"the error is {fresh.error:.9g}, not {stored.error:.9g}" + (
            f" (since revised: {', '.join(revised)})" if revised else ""
        )
    for name, bound in record["bounds"].items():
        if bound["value"] is not None:
            yield from _bound_disagreements(results, record, problem, name, stored.floor)
    require_consistent(record["bounds"], fresh)


def _least(measurement: Measurement) -> float:
    return (measurement.low or 0.0) if measurement.kind == "enclosed" else measurement.error


def _bound_disagreements(results: Results, record: Record, problem: Problem, name: str, floor: float) -> Iterator[str]:
    bound, stored = results.bound(name), record["bounds"][name]["value"]
    certificate = results.evidence(record["trial"], f"{name}/")
    fresh = None if bound.declines(problem) else bound.recheck(problem, record["spec"]["budget"], certificate)
    signs = {"lower": [1], "upper": [-1], "guide": [1, -1]}[bound.side]
    if fresh is None or not all(sign * (stored - fresh) <= TOLERANCE * abs(stored) + floor for sign in signs):
        yield f"the {bound.side} bound {bound.source} is stored as {stored:.9g}, but what can be proven is {fresh}"
