"""Several results folders, read as one."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from seqtheory.core.errors import InputError
from seqtheory.engine.store import Record, Store
from seqtheory.numerics.arrays import Array, Arrays

log = logging.getLogger(__name__)


class MergedStore(Store):
    """A store in memory that also holds whatever its parts do. Nothing is written to them."""

    def __init__(self, parts: Sequence[Store]) -> None:
        super().__init__()
        self.parts = parts

    def names(self, folder: str) -> list[str]:
        return sorted({*super().names(folder), *(name for part in self.parts for name in part.names(folder))})

    def read_json(self, name: str) -> Any:
        holder = next((part for part in self.parts if part.exists(name)), None)
        return holder.read_json(name) if holder and name not in self.staged else super().read_json(name)

    def read_arrays(self, name: str) -> Arrays:
        return next(filter(None, (part.read_arrays(name) for part in self.parts)), {})

    def read(self, trial: str) -> Record | None:
        """One key is one experiment, so it counts once: as the first folder has it that finished it."""
        found = [(record, part) for part in self.parts if (record := part.read(trial))]
        self.damaged.update(f"{part.root}/{name}" for part in self.parts for name in part.damaged)
        finished = [(record, part) for record, part in found if record["status"] == "ok"]
        if len({record["measurement"]["error"] for record, _ in finished}) > 1:
            log.warning(f"The folders give trial {trial} different errors. That of {finished[0][1].root} is taken.")
        return next((record for record, _ in finished or found), None)

    def arrays(self, record: Record, kind: str) -> Arrays:
        """From the folder that gave the record, since format 1 names a file by its trial and not by its content."""
        holder = next((part for part in self.parts if part.read(record["trial"]) == record), None)
        return holder.arrays(record, kind) if holder else super().arrays(record, kind)

    def attachment(self, reference: dict[str, str]) -> Array | Path:
        for part in self.parts[:-1]:
            with suppress(InputError):
                return part.attachment(reference)
        return self.parts[-1].attachment(reference)
