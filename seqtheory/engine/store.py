"""Records and weights on disk: the source of truth. docs/results.md describes the format."""

import errno
import hashlib
import io
import json
import logging
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from seqtheory.core.component import content_name
from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array, Arrays

FORMAT = 2
Record = dict[str, Any]
Reference = tuple[str, int]
"""A file of arrays: its path in the store without the suffix, and its size."""

OWN_FIT = "format 1"
"""The `fit` of a record of format 1, which kept no fits: its weights are its own."""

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


@contextmanager
def unless_read_only(is_optional: bool) -> Iterator[None]:
    """If the writes inside are optional, give them up where the folder refuses them."""
    try:
        yield
    except OSError as error:
        if not (is_optional and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)):
            raise


def checksum(content: bytes) -> str:
    """A 128-bit hash."""
    return hashlib.sha256(content).hexdigest()[:32]


def to_json(content: Any) -> bytes:
    """JSON, in which arrays and ranges become lists."""
    return json.dumps(content, default=lambda value: np.asarray(value).tolist()).encode()


def without_folders(text: str) -> str:
    """The text with each absolute path cut to its last part, for a folder that may be shared."""
    quoted = re.sub(r"""(['"])/[^'"\n]*/(?=[^'"\n]*\1)""", r"\1", text)
    return re.sub(r"(?<![^\s=(\[,])(?:file://)?/(?:[^/\s]+(?: [^/\s]+)*?/)+", "", quoted)


def migrated(record: Record) -> Record:
    """A record of any format as one of today's. Migration only reads, so it cannot lose anything."""
    if record["format"] > 1:
        return record
    files = {kind: (f"{kind}/{record['trial']}", size) for kind, size in record.pop("bytes", {}).items() if size}
    return record | {"format": FORMAT, "fit": OWN_FIT, "files": files}


class Store:
    """A results folder, or its like in memory when `root` is None. Any number of processes may share a folder."""

    def __init__(self, root: str | Path | None = None) -> None:
        self.root = None if root is None else Path(root).expanduser().absolute()
        self.staged: dict[str, Any] = {}
        """What is held in memory: all of a store without a folder, and else what `create` has yet to write."""
        self.damaged: set[str] = set()
        self.written = 0
        """How many records were written through this object."""
        if self.root and self.root.exists() and not self.root.is_dir():
            raise InputError(f"{root} is a file; results need a folder.")
        self._mark = self._read_mark()

    def _read_mark(self) -> Record:
        """The content of store.json; empty for a new store."""
        if not self.exists("store.json"):
            return {}
        mark = self._parse("store.json")
        if isinstance(mark, dict) and isinstance(mark.get("format"), int) and len(mark) == 1:
            self._check_format(mark)
            return mark
        if self.trials():
            return {}
        raise InputError(f"{self.root}/store.json was not written by seqtheory. Move it, or choose another folder.")

    def _check_format(self, content: Any) -> None:
        if isinstance(content, dict) and content.get("format", FORMAT) > FORMAT:
            raise InputError(
                f"{self.root} holds results of format {content['format']}, and this seqtheory reads up to format "
                f"{FORMAT}. Upgrade seqtheory, or choose another folder."
            )

    def _warn_damaged(self, name: str) -> None:
        if name not in self.damaged:
            self.damaged.add(name)
            log.warning(f"{self.root}/{name} is damaged and is left out; running its sweep again redoes it.")

    def create(self) -> None:
        """Mark the folder as a store of the current format, and write what is staged."""
        if self._mark.get("format") != FORMAT:
            self._mark = {"format": FORMAT}
            self.write_json("store.json", self._mark)
        while self.root and self.staged:
            self.write_json(*self.staged.popitem())

    def exists(self, name: str) -> bool:
        return name in self.staged or (self.root is not None and os.path.exists(f"{self.root}/{name}"))

    def names(self, folder: str) -> list[str]:
        """The stems of the JSON files in a subfolder."""
        files = {name.removeprefix(f"{folder}/") for name in self.staged if name.startswith(f"{folder}/")}
        if self.root and (self.root / folder).is_dir():
            files.update(os.listdir(self.root / folder))
        return sorted(file.removesuffix(".json") for file in files if file.endswith(".json"))

    def trials(self) -> list[str]:
        """The keys that have a record."""
        return [name for name in self.names("records") if re.fullmatch("[0-9a-f]{16}", name)]

    def read_json(self, name: str) -> Any:
        """The content of a JSON file; None if it is absent or damaged."""
        content = self._parse(name)
        if content is None and self.exists(name):
            self._warn_damaged(name)
        return content

    def _parse(self, name: str) -> Any:
        if self.root is None or name in self.staged:
            return self.staged.get(name)
        try:
            with open(f"{self.root}/{name}", "rb") as file:
                return json.load(file)
        except (FileNotFoundError, ValueError):
            return None

    def write_json(self, name: str, content: Any) -> None:
        if self.root is None:
            self.staged[name] = content
        else:
            write_atomically(self.root / name, to_json(content))

    def read_arrays(self, name: str) -> Arrays:
        """The content of NAME.safetensors; empty if there is none."""
        if self.root is None:
            return self.staged.get(name, {})
        path = self.root / f"{name}.safetensors"
        if not path.exists():
            return {}
        content = path.read_bytes()
        try:
            if re.fullmatch("[0-9a-f]{32}", path.stem) and checksum(content) != path.stem:
                raise safetensors.SafetensorError("its checksum differs")
            return safetensors.numpy.load(content)
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is damaged ({error}). Running its sweep again mends it.") from None

    def write_arrays(self, name: str, arrays: Arrays) -> None:
        """Make NAME.safetensors hold `arrays`."""
        if self.root is None:
            self.staged[name] = arrays
        elif arrays:
            self._keep(f"{name}.safetensors", _serialised(arrays))

    def add_arrays(self, kind: str, arrays: Arrays) -> dict[str, Reference]:
        """Save "weights", "evidence" or a "grid" under their checksum, so that no later write changes a record's.

        Returns the entry for a record's `files`, which is empty if `arrays` is.
        """
        if not arrays:
            return {}
        if self.root is None:
            name = f"{kind}/{uuid.uuid4().hex}"
            self.staged[name] = arrays
            return {kind: (name, 0)}
        content = _serialised(arrays)
        name = f"{kind}/{checksum(content)}"
        self._keep(f"{name}.safetensors", content)
        return {kind: (name, len(content))}

    def arrays(self, record: Record, kind: str) -> Arrays:
        """The "weights", the "evidence" or the "grid" of a trial's or a fit's record."""
        return dict(self.read_arrays(record["files"][kind][0])) if kind in record["files"] else {}

    def _keep(self, name: str, content: bytes) -> None:
        """Write a file, unless it is there and intact."""
        assert self.root
        path = self.root / name
        if not (path.is_file() and path.read_bytes() == content):
            write_atomically(path, content)
        self.damaged.discard(name)

    def read(self, trial: str) -> Record | None:
        """A trial's record; None if it is absent or damaged, or if one of its files is missing or cut short."""
        name = f"records/{trial}.json"
        record = self.read_json(name)
        if record is None:
            return None
        self._check_format(record)
        if not isinstance(record, dict) or not _RECORD_KEYS.issubset(record):
            self._warn_damaged(name)
            return None
        record = migrated(record)
        return record if all(self._has_size(*reference) for reference in record["files"].values()) else None

    def is_intact(self, record: Record) -> bool:
        """Whether each of the record's files has the content that was written. This reads them."""
        for name, size in record["files"].values():
            try:
                if not (self._has_size(name, size) and self.read_arrays(name)):
                    return False
            except InputError:
                self._warn_damaged(f"{name}.safetensors")
                return False
        return True

    def _has_size(self, name: str, size: int) -> bool:
        file = f"{name}.safetensors"
        if self.root is None or (self.exists(file) and os.path.getsize(f"{self.root}/{file}") == size):
            return True
        self._warn_damaged(file)
        return False

    def records(self, trials: Iterable[str] | None = None) -> list[Record]:
        """The readable records among `trials`; by default, all."""
        return [record for trial in (self.trials() if trials is None else trials) if (record := self.read(trial))]

    def write(self, record: Record) -> None:
        """Save a trial's record, after its files: its presence is what makes the trial finished."""
        name = f"records/{record['trial']}.json"
        self.write_json(name, {**record, "format": FORMAT})
        self.written += 1
        self.damaged.discard(name)

    def forget_fit(self, fit: str) -> None:
        """Have a fit made again from the start. Its weights stay for the trials that were scored on them."""
        self.staged.pop(f"fits/{fit}.json", None)
        if self.root:
            (self.root / f"fits/{fit}.json").unlink(missing_ok=True)
        self.clear_scratch(fit)

    def clear_scratch(self, fit: str) -> None:
        """Remove what a solver kept of a fit while it worked on it."""
        for file in self.root.glob(f"checkpoints/{fit}-*") if self.root else ():
            file.unlink(missing_ok=True)

    def attach(self, name: str, value: Array | Path) -> None:
        """Keep an intact copy of an array or a file that a component uses, so that the store can rebuild it."""
        if self.root is None:
            return
        if isinstance(value, Path):
            self._keep(f"data/{name}", value.read_bytes())
        else:
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            self._keep(f"data/{name}", buffer.getvalue())

    def attachment(self, reference: dict[str, str]) -> Array | Path:
        """The array or file behind a `$array` or `$file` entry of a spec."""
        ((form, name),) = reference.items()
        path = Path(f"{self.root}/data/{Path(name).name}")
        try:
            value = path if form == "$file" else np.load(path, allow_pickle=False)
            if content_name(value) == path.name:
                return value
        except (OSError, EOFError, ValueError):
            pass
        raise InputError(f"{path} is missing or damaged. Running its sweep again mends it.")


def _serialised(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({key: np.asarray(array, order="C") for key, array in arrays.items()})
