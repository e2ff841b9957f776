"""The matrices of a linear system in a .mat or .npz file."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.readers.arrays import read_arrays, real_and_finite

MAX_STATES = 2048  # the work grows with their cube
MAX_CONDITION = 1e12  # dividing by a worse E would leave A and B fewer than four digits
_NAMES = ("A", "B", "C", "D", "E", "dt", "Ts")


class Matrices(NamedTuple):
    """A, B, C and D. `step` is the file's dt or Ts, if it has one: 0 for continuous time, any other for discrete."""

    A: Array
    B: Array
    C: Array
    D: Array
    step: float | None


def read_system(path: Path) -> Matrices:
    """The checked matrices of a file."""
    if path.suffix.lower() not in (".mat", ".npz"):
        raise InputError(f"{path.name}: a system is read from a .mat or .npz file with the matrices A, B and C.")
    return system_of_arrays(path.name, _variables(path))


def system_of_arrays(source: str, found: Arrays) -> Matrices:
    """The checked matrices, from arrays by name. A descriptor matrix E is divided out of A and B."""
    A = np.atleast_2d(found["A"])
    states = len(A)
    if states > MAX_STATES:
        raise InputError(f"{source} has {states:,} states; the limit is {MAX_STATES:,}.")
    B = np.atleast_2d(found["B"].reshape(-1, 1) if found["B"].size == states else found["B"])
    C = np.atleast_2d(found["C"].reshape(1, -1) if found["C"].size == states else found["C"])
    D, E = found.get("D", np.zeros(1)), np.atleast_2d(found.get("E", np.eye(states)))
    outputs, inputs = len(C), B.shape[-1]
    if not D.any() or (D.size == outputs * inputs and min(outputs, inputs) == 1):
        D = np.resize(D, (outputs, inputs))
    wanted = (states, states), (states, inputs), (outputs, states), (outputs, inputs), (states, states)
    for name, matrix, shape in zip("ABCDE", (A, B, C, D, E), wanted, strict=True):
        if matrix.shape != shape:
            raise InputError(
                f"{source}: {name} has shape {matrix.shape}, but A is states x states, B states x inputs, "
                f"C outputs x states and D outputs x inputs, with {states} states."
            )
    if "E" in found:
        if np.linalg.cond(E) > MAX_CONDITION:
            raise InputError(f"{source}: the descriptor matrix E is singular. Remove the algebraic states first.")
        A, B = np.linalg.solve(E, A), np.linalg.solve(E, B)
    steps = [found[name].item() for name in ("dt", "Ts") if name in found and found[name].size == 1]
    A, B, C, D = map(np.ascontiguousarray, (A, B, C, D))  # BLAS rounds differently in MATLAB's column order
    return Matrices(A, B, C, D, steps[0] if steps else None)


def _variables(path: Path) -> Arrays:
    """The system's variables, in either case, at the top of the file or as fields of a struct."""
    stored, found = read_arrays(path), {}
    fields = {key: key.rpartition(".")[2] for key in stored}
    spell = str.upper if "A" in fields.values() else str.lower
    for name in _NAMES:
        keys = [key for key, field in fields.items() if field in (spell(name), name)]
        if len(keys) > 1:
            raise InputError(f"{path.name} holds several systems ({', '.join(keys)}). Save one to a file of its own.")
        if keys:
            found[name] = real_and_finite(path, keys[0], stored[keys[0]])
        elif name in "ABC":
            raise InputError(f"{path.name} has no matrix {name}. It holds {', '.join(list(stored)[:30])}.")
    return found
