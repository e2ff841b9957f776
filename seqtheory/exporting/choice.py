"""Which of a folder's models is meant."""

import json
from contextlib import suppress
from typing import Any

from seqtheory.advice.advise import JSON
from seqtheory.core.errors import InputError
from seqtheory.engine.results import AXES, Results
from seqtheory.readers.fitted import Fitted

LISTED = 12  # Half a screen.


def chosen(results: Results, trial: str | None) -> tuple[str, Fitted]:
    """A trial and its model: the one whose key starts with `trial`, the only one, or the one that advice recommends."""
    key = _only(results) if trial is None else _completed(results, trial)
    return key, results.fitted(key)


def title(results: Results, trial: str) -> str:
    """A trial's architecture and budget."""
    record = results.record(trial)
    sizes = (f"{axis}={value}" for axis, value in record["spec"]["budget"].items())
    return " ".join([record["labels"]["architecture"], *sizes])


def _completed(results: Results, start: str) -> str:
    keys = [key for key in results.records if isinstance(start, str) and start and key.startswith(start)]
    if len(keys) == 1:
        return keys[0]
    rows = [row for row in results.rows if row["trial"] in keys or (not keys and row["status"] == "ok")]
    raise InputError(f"{len(keys) or 'No'} trials start with {start!r:.80}. Give one of these:\n{_listing(rows)}")


def _only(results: Results) -> str:
    if recommended := _recommended(results):
        return recommended
    rows = [row for row in results.rows if row["status"] == "ok"]
    if not rows:
        raise InputError(
            f"No trial here has a model. The first is {results.rows[0]['status']}: {results.rows[0]['reason']}"
        )
    files = (results.record(row["trial"]).get("files") or row["trial"] for row in rows)
    models = {repr([own.get(name) for name in ("weights", "grid")] if isinstance(own, dict) else own) for own in files}
    if len(models) == 1 and len({(row["target"], row["architecture"]) for row in rows}) == 1:  # One fit, many scores.
        return rows[0]["trial"]
    raise InputError(f"There are {len(rows):,} models. Give a trial's key, or its first digits:\n{_listing(rows)}")


def _recommended(results: Results) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):  # No advice, or one that stopped at its diagnosis.
        if results.store.root:
            trial = json.loads((results.store.root / JSON).read_bytes())["recommended"]["trial"]
            return trial if trial in results.records else None
    return None


def _listing(rows: list[dict[str, Any]]) -> str:
    """The first rows, in the table's order."""
    lines = []
    for row in rows[:LISTED]:
        settings = (f"{key}={row[key]}" for key in (*AXES, "seed") if row.get(key) is not None)
        error = f"{row['norm']} error {row['error']:.3g}" if row["error"] is not None else row["status"]
        lines.append(f"  {row['trial']}  {row['target']}, {' '.join([row['architecture'], *settings])}: {error}")
    if len(rows) > LISTED:
        lines.append(f"  and {len(rows) - LISTED:,} more, in the table's column 'trial'.")
    return "\n".join(lines)
