"""`advise`: from measured inputs and outputs to an architecture and a size."""

import dataclasses
import io
import json
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml

from seqtheory.core.component import Component
from seqtheory.core.errors import InputError, unknown
from seqtheory.core.problem import Effort
from seqtheory.engine import registry
from seqtheory.engine.plan import Request
from seqtheory.engine.store import Store, write_atomically
from seqtheory.engine.views import refresh_csv
from seqtheory.families.recordings.targets import Recording

if TYPE_CHECKING:
    from seqtheory.advice.recommendation import Advice


def advise(
    x: Any,
    y: Any = None,
    *,
    effort: Effort = "standard",
    fit: bool = True,
    out: str | Path | None = None,
    progress: Callable[[float, str], None] = lambda done, doing: None,
    **options: Any,
) -> "Advice":
    """Measure the memory in a recording, fit a shortlist of models, and recommend the smallest good one.

    Give inputs `x` and outputs `y` as arrays, Series or DataFrames; or `x` alone as a series to forecast, a DataFrame,
    a file or a Recording. `options` are Recording's, such as `inputs`, `outputs` and `test_from`. With `fit=False` it
    stops after the diagnosis. With `out` it writes advice.json, advice.html, the trials and their config there.
    `progress` hears the share of the work that is done, and what comes next.
    """
    from seqtheory.advice.contest import Contest
    from seqtheory.advice.diagnosis import diagnose
    from seqtheory.advice.recommendation import Advice, recommend

    if effort not in typing.get_args(Effort):
        raise unknown("effort", effort, typing.get_args(Effort))
    progress(0.0, "reading")
    recording, store = _recording(x, y, options), Store(out)
    progress(0.02, "diagnosis")
    advice = Advice(recording, diagnose(recording))
    if store.root:
        store.create()
    if fit:
        contest = Contest(_on_disk(recording, store.root) if store.root else recording, store, effort, progress)
        advice = recommend(contest, advice.diagnosis)
        if store.root:
            refresh_csv(store)
            _write_config(contest.requests, store.root / "conf" / "experiment" / "advice.yaml")
    if store.root:
        from seqtheory.advice.page import write_advice_page

        progress(0.97, "page")
        write_atomically(store.root / "advice.json", json.dumps(advice.as_dict(), indent=1).encode())
        write_advice_page(advice, store.root / "advice.html")
    progress(1.0, "done")
    return advice


def _recording(x: Any, y: Any, options: Mapping[str, Any]) -> Recording:
    import pandas as pd

    from seqtheory.readers.frames import arrays_of_frames

    if isinstance(x, Recording | str | Path) and y is not None:
        raise InputError("A file or a Recording holds the outputs too: give no y, and pick columns with outputs=.")
    if isinstance(x, Recording):
        options = {**x.parameters(), **options}
    elif isinstance(x, str | Path):
        options = {"path": x, **options}
    elif isinstance(x, pd.DataFrame | pd.Series) and isinstance(y, pd.DataFrame | pd.Series | None):
        options = arrays_of_frames(x, y, **options)
    else:
        options = {**({"y": x} if y is None else {"x": x, "y": y}), **options}
    return registry.make("target", {**options, "name": Recording.name})


def _on_disk(recording: Recording, folder: Path) -> Recording:
    """The same recording with its arrays in files, to which a config can refer."""
    if recording.path:
        return recording
    inputs, outputs = [] if recording.is_forecast else recording.input_names, recording.output_names
    columns = [*inputs, *outputs, "experiment"]
    if len(set(columns)) < len(columns):
        columns = [f"{name} ({i})" for i, name in enumerate(columns)]
    files = {}
    for key, signals in zip(("path", "test_path"), recording.sources, strict=False):
        runs = enumerate(zip(signals.x, signals.y, strict=True))
        rows = np.vstack([np.column_stack([x, y, np.full(len(y), k)]) for k, (x, y) in runs])
        np.save(content := io.BytesIO(), np.rec.fromarrays(rows.T, dtype=[(name, float) for name in columns]))
        files[key] = folder / "conf" / f"{key.replace('path', 'rows')}.npy"
        write_atomically(files[key], content.getvalue())
    roles = {"inputs": columns[: len(inputs)], "outputs": columns[len(inputs) : -1], "experiment": columns[-1]}
    return dataclasses.replace(recording, x=None, y=None, test_x=None, test_y=None, **roles, **files)  # type: ignore[arg-type]


def _write_config(requests: Sequence[Request], path: Path) -> None:
    sweeps = [
        {
            "target": [_choice(target) for target in request.target],
            "architecture": _choice(request.architecture),
            "budget": request.budget,
            "effort": request.effort,
            "seeds": [request.seeds],
        }
        for request in requests
    ]
    plain = json.loads(json.dumps({"description": "The trials behind the advice.", "sweeps": sweeps}, default=str))
    write_atomically(path, yaml.safe_dump(plain, sort_keys=False, default_flow_style=None, width=120).encode())


def _choice(component: Component) -> dict[str, Any]:
    """A component as a config names it, with the parameters that differ from their defaults."""
    given = {f.name: value for f in dataclasses.fields(component) if (value := getattr(component, f.name)) != f.default}
    return {"name": component.name, **given}
