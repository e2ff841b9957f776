"""One rank of a training on several devices: `python -m seqtheory.worker FOLDER`. See training/devices.py."""

import os
import pickle
import shutil
import sys
import threading
from pathlib import Path

from seqtheory.engine import registry
from seqtheory.training.devices import RESULT_FILE, TASK_FILE
from seqtheory.training.files import write_solutions


def main(folder: Path) -> None:
    """Train the task in `folder`, and leave the solutions there."""
    threading.Thread(target=_exit_with_parent, args=[folder], daemon=True).start()
    from seqtheory.training.fit import fit

    registry.entries("target")  # Imports the plugins, whose classes the task may name.
    solutions = fit(*pickle.loads((folder / TASK_FILE).read_bytes()))
    if os.environ.get("LOCAL_RANK", "0") == "0":
        write_solutions(folder / RESULT_FILE, solutions)


def _exit_with_parent(folder: Path) -> None:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
