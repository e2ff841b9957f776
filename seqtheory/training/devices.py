"""Where a task is trained: in this process on one device, or in a child process on several.

Lightning starts the other ranks by running the main program again. In a child that knows only this task, they cannot
replay a whole sweep, and a rank that fails takes only this task with it.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from seqtheory.core.errors import InputError
from seqtheory.core.solver import Solution
from seqtheory.training.files import read_solutions
from seqtheory.training.options import PLACEMENT
from seqtheory.training.task import Task

MAX_CPU_RANKS = 64  # Each imports torch and Lightning, at 400 MB: more is surely a slip.
LOG_TAIL = 2000  # Characters of a failed child's output: about one traceback.
RENDEZVOUS = ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK")
TASK_FILE, RESULT_FILE = "task.pickle", "solutions.npz"


def ranks(trainer: Mapping[str, Any]) -> int:
    """The number of processes that the options ask for. The usual ones are counted without importing torch."""
    options = PLACEMENT | dict(trainer)
    is_plain = options["devices"] == 1 and options["accelerator"] in ("auto", "cpu")
    if options["num_nodes"] > 1 and (missing := [name for name in RENDEZVOUS if name not in os.environ]):
        raise InputError(f"trainer.num_nodes={options['num_nodes']}: set {', '.join(missing)} on every node.")
    return options["num_nodes"] * (1 if is_plain else _local_ranks(resolve(trainer)))


def resolve(trainer: Mapping[str, Any]) -> dict[str, Any]:
    """Lightning's `accelerator` and `devices`, the latter as a list of GPUs or a number of CPU ranks."""
    import torch

    options = PLACEMENT | dict(trainer)
    devices, gpus = options["devices"], 0 if options["accelerator"] == "cpu" else torch.cuda.device_count()
    everything = devices in ("auto", -1)
    if not gpus:
        if options["accelerator"] in ("cuda", "gpu"):
            raise InputError(f"trainer.accelerator={options['accelerator']}: torch finds no GPU. Use auto or cpu.")
        if everything or (isinstance(devices, int) and 1 <= devices <= MAX_CPU_RANKS):
            return {"accelerator": "cpu", "devices": 1 if everything else devices}
        raise InputError(f"trainer.devices={devices}: on the CPU, expected auto or a number from 1 to {MAX_CPU_RANKS}.")
    chosen = range(gpus) if everything else range(devices) if isinstance(devices, int) else devices
    if not (isinstance(chosen, range | list | tuple) and chosen and all(gpu in range(gpus) for gpu in chosen)):
        raise InputError(f"trainer.devices={devices}: expected auto, a number up to {gpus}, or a list of GPU indices.")
    return {"accelerator": "cuda", "devices": list(dict.fromkeys(chosen))}


def _local_ranks(options: Mapping[str, Any]) -> int:
    return options["devices"] if options["accelerator"] == "cpu" else len(options["devices"])


def train(task: Task, trainer: Mapping[str, Any]) -> list[Solution]:
    """The task's solutions, under the trainer's options."""
    options = {**trainer, **resolve(trainer), "strategy": "auto"}
    if _local_ranks(options) * options.get("num_nodes", 1) > 1:
        return _in_child(task, options | {"strategy": "ddp"})
    from seqtheory.training.fit import fit

    return fit(task, options)


def _in_child(task: Task, options: Mapping[str, Any]) -> list[Solution]:
    """The ranks end when their standard input closes, so they never outlive this process, however it dies."""
    with (
        tempfile.TemporaryDirectory(prefix="seqtheory-", ignore_cleanup_errors=True) as name,
        tempfile.TemporaryFile("w+") as log,
    ):
        folder = Path(name)
        (folder / TASK_FILE).write_bytes(cloudpickle.dumps((task, options)))
        command = [sys.executable, "-m", "seqtheory.worker", name]
        environment = _environment(options)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment) as child:
            status = child.wait()
            if solutions := read_solutions(folder / RESULT_FILE):
                return solutions
        log.seek(0)
        raise RuntimeError(
            f"training on {_local_ranks(options)} devices ended with status {status}: {log.read()[-LOG_TAIL:]}"
        )


def _environment(options: Mapping[str, Any]) -> dict[str, str]:
    """This process's import path and share of the cores. On one node, the ranks meet on loopback."""
    import torch

    inherited = {"LOCAL_RANK", "GROUP_RANK", "RANK", "WORLD_SIZE"}
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "MASTER_ADDR": "127.0.0.1"}
    is_alone = options.get("num_nodes", 1) == 1
    dropped = inherited.union(RENDEZVOUS) if is_alone else inherited
    return {
        **(loopback if is_alone else {}),
        **{key: value for key, value in os.environ.items() if key not in dropped},
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // _local_ranks(options))),
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        "PYTHONSAFEPATH": "1",
    }
