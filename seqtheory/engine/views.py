"""The files that people open: tables, pages and figures. None ever replaces a file that seqtheory did not write."""

import json
import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from seqtheory.core.errors import InputError
from seqtheory.engine import reuse
from seqtheory.engine.results import Results
from seqtheory.engine.store import Store, checksum, unless_read_only, write_atomically

LEDGER = "seqtheory-files.jsonl"
REPLACED = "replaced"
MARKS = {
    "results.csv": b"trial,target,architecture,solver,seed,",
    "report.html": b"<title>seqtheory",
    "advice.html": b"<title>Advice on ",
    "advice.json": b'"limited_by"',
    "advice.yaml": b"The trials behind the advice.",
    "rows.npy": b"('experiment', '<f8')",
    "test_rows.npy": b"('experiment', '<f8')",
    "dashboard.json": b"seqtheory",
}
"""What shows a view to be ours in a folder of format 1. That has no ledger, only an index of each page's files."""

_FIGURE_OR_TABLE = r"(?:figures|tables)/\w+\.\w+"
log = logging.getLogger(__name__)


class Written(NamedTuple):
    """A line of the ledger. `source` names what the file was made from, and `page` the page that it belongs to."""

    name: str
    checksum: str
    source: str
    page: str


class Views:
    """A folder's views, by their paths in it. A ledger lists every version that was written.

    A file whose name is not in the ledger is the user's, and is never touched. One of ours whose content has changed
    was edited or damaged: it is moved to `replaced/` before it is written again.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.versions: dict[str, list[Written]] = {}
        indexes = (file.read_text(errors="replace") for file in folder.glob("figures/.*.json"))
        self.indexed = set(re.findall(_FIGURE_OR_TABLE, "".join(indexes)))
        ledger = folder / LEDGER
        for line in ledger.read_text(errors="replace").splitlines() if ledger.is_file() else ():
            with suppress(ValueError, TypeError):  # A line that a kill cut short.
                written = Written(*json.loads(line))
                self.versions.setdefault(written.name, []).append(written)

    def is_free(self, name: str) -> bool:
        """Whether `name` can be written: nothing is there, or a file of ours."""
        path = self.folder / name
        if not os.path.lexists(path):
            return True
        if not path.is_file():
            return False
        is_known = name in self.versions or name in self.indexed
        return is_known or (path.name in MARKS and MARKS[path.name] in path.read_bytes())

    def require_free(self, *names: str) -> None:
        """Raise InputError if a file of the user's is in the way. Call it before any work."""
        for name in names:
            if not self.is_free(name):
                raise InputError(
                    f"{self.folder / name} was not written by seqtheory, and would be replaced. "
                    "Move it, or choose another folder."
                )

    def holds(self, name: str, source: str) -> bool:
        """Whether the file is there, intact, and was made from `source`."""
        return any(written.source == source for written in self._matching(name))

    def of_page(self, page: str) -> set[str]:
        """The figures and tables that were ever written for a page."""
        names = {name for name, versions in self.versions.items() if versions[-1].page == page}
        index = self.folder / f"figures/.{Path(page).stem}.json"
        names |= set(re.findall(_FIGURE_OR_TABLE, index.read_text(errors="replace"))) if index.is_file() else set()
        return {name for name in names if re.fullmatch(_FIGURE_OR_TABLE, name)}

    def write(self, name: str, content: bytes, source: str = "", page: str = "") -> Path:
        """Write a view. The ledger goes first, so that a kill never leaves a file that it does not know."""
        self.require_free(name)
        self._save_changes(name)
        written = Written(name, checksum(content), source, page)
        if written not in self.versions.setdefault(name, []):
            self.versions[name].append(written)
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / LEDGER).open("a") as ledger:
                ledger.write(f"\n{json.dumps(written)}")
        write_atomically(self.folder / name, content)
        return self.folder / name

    def remove(self, name: str) -> None:
        """Remove a view that is out of date."""
        if self.is_free(name):
            self._save_changes(name)
            (self.folder / name).unlink(missing_ok=True)

    def _matching(self, name: str) -> list[Written]:
        path = self.folder / name
        present = checksum(path.read_bytes()) if path.is_file() else None
        return [written for written in self.versions.get(name, []) if written.checksum == present]

    def _save_changes(self, name: str) -> None:
        path = self.folder / name
        if path.is_file() and not self._matching(name):
            content = path.read_bytes()
            copy = self.folder / REPLACED / Path(name).with_stem(f"{path.stem}-{checksum(content)[:8]}")
            write_atomically(copy, content)
            if name not in self.indexed or name in self.versions:
                log.warning(f"{path} may have been edited. That version is kept as {copy}.")


def lock(folder: Path) -> FileLock:
    """Held while a folder's views are made, so that of several sweeps the last one sees all that the others did."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".seqtheory.lock")


def refresh_csv(store: Store, fresh: Results | None = None) -> Results:
    """Rewrite results.csv from all of a folder's records, and return them.

    `fresh` saves reading the folder again where it is all that the folder holds.
    """
    assert store.root
    with lock(store.root):
        everything = fresh if fresh and fresh.records.keys() == set(store.trials()) else Results(store)
        table = everything.table.copy()
        for column in table.select_dtypes(exclude=["number", "bool"]):
            table[column] = table[column].map(as_text)
        Views(store.root).write("results.csv", table.to_csv(index=False).encode())
    return everything


def conclude(results: Results) -> None:
    """After a call into a folder: say what was reused, and rewrite the table. A call that only read needs no writes."""
    if results.store.root:
        reuse.announce(results.work)
        with unless_read_only(is_optional=not any(results.work.values())):
            refresh_csv(results.store, results)


def as_text(value: Any) -> Any:
    """A cell that a spreadsheet shows and does not evaluate: what would be a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
