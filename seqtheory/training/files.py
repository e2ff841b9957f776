"""The files of a training. A task's solutions are one file: so they leave a child process, and outlive a kill."""

import json
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from seqtheory.core.solver import Job, Solution

STATUS = ".status"
"""The suffix of the file that holds a line on a running training."""

ARRAYS = ("weights", "curves")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    partial = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("wb") as file:
        yield file
    with suppress(FileNotFoundError):  # Another sweep has finished the same task, and tidied up.
        partial.replace(path)


def write_solutions(path: Path, solutions: Sequence[Solution]) -> None:
    """Save arrays as arrays, and the rest as JSON."""
    arrays: dict[str, Any] = {
        f"{index}/{kind}/{name}": array
        for index, solution in enumerate(solutions)
        for kind in ARRAYS
        for name, array in getattr(solution, kind).items()
    }
    rest: list[dict[str, Any]] = [vars(solution) | {kind: {} for kind in ARRAYS} for solution in solutions]
    with replacing(path) as file:
        np.savez(file, rest=json.dumps(rest, default=dict), **arrays)


def read_solutions(path: Path) -> list[Solution]:
    """What `write_solutions` saved; nothing if the file is absent or damaged."""
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file))
    except (OSError, EOFError, ValueError, zipfile.BadZipFile):
        return []
    fields = json.loads(arrays.pop("rest").item())
    for key, array in arrays.items():
        index, kind, name = key.split("/", 2)
        fields[int(index)][kind][name] = array
    return [Solution(**each | {"job": Job(*each["job"])}) for each in fields]
