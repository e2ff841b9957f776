"""Results: a store's records as a table, and the models behind its rows."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from seqtheory.core.architecture import Architecture
from seqtheory.core.bound import Bound
from seqtheory.core.component import Component, digest
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.rounding import BITS, Rounded
from seqtheory.core.target import Signature, Units
from seqtheory.engine import registry
from seqtheory.engine.identity import Identities
from seqtheory.engine.ladder import horizon_order
from seqtheory.engine.reuse import Work
from seqtheory.engine.store import Record, Store
from seqtheory.engine.widest import SIZES
from seqtheory.numerics.arrays import Arrays
from seqtheory.readers.fitted import Fitted

if TYPE_CHECKING:
    import pandas as pd
    import torch

UNITS = "units/"
CURVE = "curve/"
AXES = ("width", "depth", "context", BITS)
COLUMNS = (
    *("trial", "target", "architecture", "solver", "seed", *AXES, "parameters", "states"),
    *("norm", "horizon", "effort"),
    *("error", "error_kind", "error_se", "error_low", "from_below", "floor"),
    *("lower", "upper", "lower_source", "upper_source", "lower_confidence"),
    *("status", "reason", "seconds", "method", "measure"),
)
_LABELLED = {"target": "target", "architecture": "architecture", "solver": "method", "norm": "measure"}
_FLOATS = ("error", "error_se", "error_low", "floor", "lower", "upper", "lower_confidence", "seconds")


class Results:
    """Trials of a store. `live` holds components that are already built, each with its spec in the records."""

    def __init__(
        self, store: Store, trials: Iterable[str] | None = None, live: Iterable[tuple[Record, Component]] = ()
    ) -> None:
        self.store = store
        self.records: dict[str, Record] = {record["trial"]: record for record in store.records(trials)}
        self.work: dict[str, Work] = {}
        """What the call that returned these results had to do for each trial."""
        self._live = {digest([component.kind, spec]): component for spec, component in live}

    def __repr__(self) -> str:
        return f"<Results: {len(self.records)} trials{f' in {self.store.root}' if self.store.root else ''}>"

    def _repr_html_(self) -> str:
        from seqtheory.report import notebook

        return notebook.results_html(self)

    def plot(self, match: str = "") -> Any:
        """Draw the brackets of the tasks whose title holds `match`. Returns the matplotlib axes: one, or an array."""
        from seqtheory.report import notebook

        return notebook.plot(self, match)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The table's rows, each with only the columns that apply to it."""
        records = sorted(self.records.values(), key=_order)
        limits = self._limits()
        rows = [_row(record) | limits.get(record["trial"], {}) for record in records]
        for kind, column in _LABELLED.items():
            _tell_apart(rows, column, [record["spec"][kind] for record in records])
        return rows

    def _limits(self) -> dict[str, dict[str, int]]:
        """By trial, the columns `budget.parameters` and `budget.states`: the largest that chose its width."""
        found: dict[str, dict[str, int]] = defaultdict(dict)
        for name in (name for name in self.store.names("limits") if re.fullmatch("[0-9a-f]{16}", name)):
            for trial, limits in (self.store.read_json(f"limits/{name}.json") or {}).items():
                for size, limit in limits.items():
                    found[trial][f"budget.{size}"] = max(limit, found[trial].get(f"budget.{size}", 0))
        return found

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row a trial, as in results.csv."""
        import pandas as pd

        rows, records = self.rows, self.records.values()
        extra = sorted({key for row in rows for key in row}.difference(COLUMNS), key=lambda key: ("." in key, key))
        integers = {"seed", "parameters", *AXES, *(axis for record in records for axis in record["spec"]["budget"])}
        integers |= {f"budget.{size}" for size in SIZES}
        counts = ["states", *(key for key in extra if key.startswith("solver."))]  # A plugin may put anything there.
        integers |= {key for key in counts if all(_is_count(row.get(key)) for row in rows)}
        types = dict.fromkeys(integers, "Int64") | dict.fromkeys(_FLOATS, "float64")
        return pd.DataFrame(
            {
                key: pd.array(values, dtype=types[key]) if key in types else values
                for key in [*COLUMNS, *extra]
                for values in [[row.get(key) for row in rows]]
            }
        )

    @property
    def reused(self) -> int:
        """How many of the trials that call found finished."""
        return sum(step <= Work.BOUNDS for step in self.work.values())

    @property
    def failures(self) -> list[Record]:
        """The records whose status is `failed`."""
        return sorted((record for record in self.records.values() if record["status"] == "failed"), key=_order)

    def record(self, trial: str) -> Record:
        """Everything stored about a trial, but for its arrays."""
        if not isinstance(trial, str) or trial not in self.records:
            raise InputError(f"No trial {trial!r:.80} in these results. Take one from the table's column 'trial'.")
        return self.records[trial]

    def component(self, trial: str, kind: str) -> Any:
        """A trial's target, architecture, solver or norm, rebuilt from the store."""
        record = self.record(trial)
        spec = record["spec"][kind]
        key = digest([kind, spec])
        if key not in self._live:
            component = self._rebuild(kind, record.get("stored", {}).get(kind, spec))
            if Identities(self.store).has_changed(component, spec):
                raise InputError(
                    f"The {kind} {component.label} has changed since trial {trial} was run. Load the code that made "
                    "it, or run its sweep again and take the new trial."
                )
            self._live[key] = component
        return self._live[key]

    def bound(self, name: str) -> Bound:
        """A bound that the records name, as it is today."""
        built = (part for part in self._live.values() if isinstance(part, Bound) and part.name == name)
        return next(built, None) or registry.make("bound", name)

    def _rebuild(self, kind: str, spec: Mapping[str, Any]) -> Component:
        parameters = {name: self._decode(value) for name, value in spec["parameters"].items()}
        return registry.make(kind, {"name": spec["name"], **parameters})

    def _decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._decode(item) for item in value]
        if isinstance(value, dict) and "$component" in value:
            return self._rebuild(value["$component"], value)
        if isinstance(value, dict) and value.keys() & {"$array", "$file"}:
            return self.store.attachment(value)
        return value

    def problem(self, trial: str) -> Problem:
        """The problem in which a trial was scored."""
        record = self.record(trial)
        target, architecture = self.component(trial, "target"), self._scored_architecture(trial)
        return Problem(target, architecture, record["norm"], record["spec"]["horizon"], record["spec"]["effort"])

    def _scored_architecture(self, trial: str) -> Architecture:
        architecture = self.component(trial, "architecture")
        return Rounded(architecture) if "rounding" in self.record(trial)["spec"] else architecture

    def fitted(self, trial: str) -> Fitted:
        """A trial's model as arrays; its `predict` needs torch only where the architecture does."""
        record = self.record(trial)
        if record["status"] != "ok":
            raise InputError(f"Trial {trial} has no model: it is {record['status']} ({record['reason']}).")
        weights = self.store.arrays(record, "weights") | self.store.arrays(record, "grid")
        units = Units(*(weights.pop(UNITS + key) for key in Units._fields)) if UNITS + "x_scale" in weights else None
        architecture = self._scored_architecture(trial)
        target = partial(self.component, trial, "target")
        return Fitted(architecture, record["spec"]["budget"], Signature(*record["signature"]), weights, units, target)

    def model(self, trial: str) -> "torch.nn.Module":
        """A trial's model as a float64 module: (batch, time, inputs) to (batch, time, outputs), from rest."""
        return self.fitted(trial).module()

    def evidence(self, trial: str, prefix: str) -> Arrays:
        """The arrays stored with a trial whose names start with `prefix`: a bound's name and "/", or CURVE."""
        arrays = self.store.arrays(self.record(trial), "evidence")
        return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}

    def curves(self, trial: str) -> Arrays:
        """A trial's training curves, each (points, 2): step and value."""
        return self.evidence(trial, CURVE)

    def preview(self, trial: str) -> Arrays:
        """The picture of a trial's target: see `Target.preview`."""
        spec = self.record(trial)["spec"]
        return self.store.read_arrays(preview_name(spec["target"], spec["horizon"]))


def preview_name(target_spec: Mapping[str, Any], horizon: Any) -> str:
    """Where the store keeps a target's preview."""
    return f"targets/{digest([target_spec, horizon])}"


def is_recorded(columns: Mapping[str, Any]) -> bool:
    """Whether a trial with these columns was scored on a recording. In format 1 only `rmse.0` shows that."""
    return "output_scale" in columns or "rmse.0" in columns


def best_bound(bounds: Mapping[str, Any], side: str) -> tuple[float | None, str | None]:
    """The value and source of the tightest of a record's bounds on one side."""
    claims = [(b["value"], b["source"]) for b in bounds.values() if b["side"] == side and b["value"] is not None]
    tightest = max if side == "lower" else min
    return tightest(claims, key=lambda claim: claim[0], default=(None, None))


def lower_confidence(bounds: Mapping[str, Any]) -> float | None:
    """The probability that the best lower bound holds: 1 if a proof reaches it, and None if there is no such bound.

    The largest of several sampled bounds is wrong if any of them is, so their chances of failure add up.
    """
    best, _ = best_bound(bounds, "lower")
    lower = [bound for bound in bounds.values() if bound["side"] == "lower" and bound["value"] is not None]
    if any(bound["value"] == best and "confidence" not in bound for bound in lower):
        return 1.0
    return 1 - sum(1 - bound.get("confidence", 1.0) for bound in lower) if lower else None


def _order(record: Record) -> tuple[Any, ...]:
    spec, labels = record["spec"], record["labels"]
    names = [labels["target"], labels["architecture"], record["norm"], horizon_order(spec["horizon"]), record["solver"]]
    return *names, labels["solver"], spec["effort"], list(spec["budget"].items()), spec["seed"] or 0, record["trial"]


def _row(record: Record) -> dict[str, Any]:
    spec, measured, bounds = (
        record["spec"],
        record["measurement"] if record["status"] == "ok" else {},
        record.get("bounds", {}),
    )
    row = {**record.get("details", {}), **measured.get("details", {}), **spec["budget"]}
    for kind in ("target", "architecture"):
        row[f"{kind}.name"] = spec[kind]["name"]
        row |= {f"{kind}.{k}": v for k, v in spec[kind]["parameters"].items() if not isinstance(v, dict | list)}
    row.setdefault("states", record.get("states") if measured else None)
    row |= _solver_columns(spec["solver"], record.get("details", {}))
    row |= {f"bound.{name}": bound["value"] for name, bound in bounds.items()}
    row |= {column: record["labels"][kind] for kind, column in _LABELLED.items()}
    row |= {key: record.get(key) for key in ("trial", "solver", "norm", "parameters", "status", "reason", "seconds")}
    row |= {key: spec[key] for key in ("seed", "horizon", "effort")}
    row |= {key: measured.get(key) for key in ("error", "floor")}
    row |= {f"error_{key}": measured.get(key) for key in ("kind", "se", "low")}
    row["from_below"] = measured.get("from_below", False)
    for side in ("lower", "upper"):
        row[side], row[f"{side}_source"] = best_bound(bounds, side)
    row["lower_confidence"] = lower_confidence(bounds)
    return row


def _is_count(value: Any) -> bool:
    """Whether a column of 64-bit integers can hold the value."""
    return value is None or (type(value) is int and abs(value) < 2**63)


def _solver_columns(spec: Record, details: Record) -> dict[str, Any]:
    """Each setting as the solver resolved it, or else as it was given. A list or a mapping becomes JSON text."""
    columns = {"solver.name": spec["name"]} if "parameters" in spec else {}
    for name, given in spec.get("parameters", {}).items():
        value = details.get(name, given)
        if isinstance(value, list | dict):
            value = json.dumps(value, sort_keys=True) if value else None
        columns[f"solver.{name}"] = value
    return columns


def _tell_apart(rows: list[dict[str, Any]], column: str, specs: list[Any]) -> None:
    """Where one label covers several revisions or data sets, append a hash, so that grouping never pools them."""
    forms = [repr(spec) for spec in specs]
    seen: dict[str, dict[str, Any]] = defaultdict(dict)
    for row, form, spec in zip(rows, forms, specs, strict=True):
        if "revision" in spec:
            seen[row[column]][form] = spec
    hashes = {label: {form: digest(spec)[:6] for form, spec in found.items()} for label, found in seen.items()}
    shared = {label for label, found in hashes.items() if len(set(found.values())) > 1}
    for row, form in zip(rows, forms, strict=True):
        if row[column] in shared and form in hashes[row[column]]:
            row[column] += f" #{hashes[row[column]][form]}"
