"""Records and weights on disk: the source of truth. docs/results.md describes the format."""

import io
import json
import logging
import os
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from seqtheory.core.component import Component
from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array, Arrays

FORMAT = 1
Record = dict[str, Any]

_RECORD_KEYS = {"format", "trial", "spec", "labels", "status"}
log = logging.getLogger(__name__)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a reader finds the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def to_json(content: Any) -> bytes:
    """JSON, in which arrays and ranges become lists."""
    return json.dumps(content, default=lambda value: np.asarray(value).tolist()).encode()


class Store:
    """A results folder, or its like in memory when `root` is None. Any number of processes may share a folder."""

    def __init__(self, root: str | Path | None = None) -> None:
        self.root = None if root is None else Path(root).expanduser().absolute()
        self._memory: dict[str, Any] = {}
        self.damaged: set[str] = set()
        if self.root and self.root.exists() and not self.root.is_dir():
            raise InputError(f"{root} is a file; results need a folder.")
        self._check_format(self.read_json("store.json"))

    def _check_format(self, content: Record | None) -> None:
        if content and content.get("format", FORMAT) > FORMAT:
            raise InputError(
                f"{self.root} holds results of format {content['format']}, and this seqtheory reads up to format "
                f"{FORMAT}. Upgrade seqtheory, or choose another folder."
            )

    def _warn_damaged(self, name: str) -> None:
        if name not in self.damaged:
            self.damaged.add(name)
            log.warning(f"{self.root}/{name} is damaged and is left out; running its sweep again redoes it.")

    def create(self) -> None:
        """Mark the folder as a store of the current format."""
        if not self.read_json("store.json"):
            self.write_json("store.json", {"format": FORMAT})

    def exists(self, name: str) -> bool:
        return os.path.exists(f"{self.root}/{name}") if self.root else name in self._memory

    def names(self, folder: str) -> list[str]:
        """The stems of the JSON files in a subfolder."""
        if self.root is None:
            files = [name.removeprefix(f"{folder}/") for name in self._memory if name.startswith(f"{folder}/")]
        else:
            files = os.listdir(self.root / folder) if self.exists(folder) else []
        return sorted(file.removesuffix(".json") for file in files if file.endswith(".json"))

    def read_json(self, name: str) -> Any:
        """The content of a JSON file; None if it is absent or damaged."""
        if self.root is None:
            return self._memory.get(name)
        try:
            with open(f"{self.root}/{name}", "rb") as file:
                return json.load(file)
        except FileNotFoundError:
            return None
        except ValueError:
            self._warn_damaged(name)
            return None

    def write_json(self, name: str, content: Any) -> None:
        if self.root is None:
            self._memory[name] = content
        else:
            write_atomically(self.root / name, to_json(content))

    def read_arrays(self, name: str) -> Arrays:
        """The content of NAME.safetensors; empty if there is none."""
        if self.root is None:
            return self._memory.get(name, {})
        path = self.root / f"{name}.safetensors"
        try:
            return safetensors.numpy.load_file(path) if path.exists() else {}
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is damaged ({error}). Delete it and run its sweep again.") from None

    def write_arrays(self, name: str, arrays: Arrays) -> int:
        """Write NAME.safetensors, unless `arrays` is empty. Returns its size."""
        if self.root is None:
            self._memory[name] = arrays
        if self.root is None or not arrays:
            return 0
        content = safetensors.numpy.save({key: np.asarray(array, order="C") for key, array in arrays.items()})
        write_atomically(self.root / f"{name}.safetensors", content)
        return len(content)

    def read(self, trial: str) -> Record | None:
        """A trial's record; None if it is absent, or if it or its arrays are damaged."""
        name = f"records/{trial}.json"
        record = self.read_json(name)
        if record is None:
            return None
        if isinstance(record, dict):
            self._check_format(record)
        if not isinstance(record, dict) or not _RECORD_KEYS.issubset(record):
            self._warn_damaged(name)
            return None
        for folder, size in record.get("bytes", {}).items():
            name = f"{folder}/{trial}.safetensors"
            if size and not (self.exists(name) and os.path.getsize(f"{self.root}/{name}") == size):
                self._warn_damaged(name)
                return None
        return record

    def records(self, trials: Iterable[str] | None = None) -> list[Record]:
        """The readable records among `trials`; by default, all."""
        return [
            record for trial in (self.names("records") if trials is None else trials) if (record := self.read(trial))
        ]

    def write(self, record: Record, weights: Arrays, evidence: Arrays) -> None:
        """Save a trial. The record goes last: its presence is what makes the trial finished."""
        trial = record["trial"]
        sizes = {
            "weights": self.write_arrays(f"weights/{trial}", weights),
            "evidence": self.write_arrays(f"evidence/{trial}", evidence),
        }
        self.write_json(f"records/{trial}.json", {**record, "format": FORMAT, "bytes": sizes})

    def attach(self, component: Component) -> None:
        """Keep a copy of the arrays and files that a component is made from, so that the store can rebuild it."""
        if self.root is None:
            return
        for name, value in component.attachments():
            if self.exists(f"data/{name}"):
                continue
            if isinstance(value, Path):
                content = value.read_bytes()
            else:
                np.save(buffer := io.BytesIO(), value, allow_pickle=False)
                content = buffer.getvalue()
            write_atomically(self.root / "data" / name, content)

    def attachment(self, reference: dict[str, str]) -> Array | Path:
        """The array or file behind a `$array` or `$file` entry of a spec."""
        ((form, name),) = reference.items()
        path = Path(f"{self.root}/data/{Path(name).name}")
        if not path.is_file():
            raise InputError(f"{path} is missing from the store.")
        return path if form == "$file" else np.load(path, allow_pickle=False)
