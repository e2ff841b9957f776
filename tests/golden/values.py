"""The recorded values: reading, comparing and writing them. An entry holds a case's `revisions` and `numbers`."""

import json
import math
from pathlib import Path

import numpy as np

from .quantities import Quantity

PATH = Path(__file__).with_name("values.json")

DIGITS = 9
"""Significant digits kept: rounding to them uses under a hundredth of the tightest tolerance."""


def read() -> dict[str, dict]:
    """The entry of each case."""
    return json.loads(PATH.read_text())


def write(entries: dict[str, dict]) -> None:
    """A line for each case, in order of name, so that changes to different cases merge."""
    lines = []
    for name, entry in sorted(entries.items()):
        text = json.dumps(entry, sort_keys=True, separators=(",", ":"), allow_nan=False)
        lines.append(f"{json.dumps(name)}:{text}")
    PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def moved(name: str, quantities: dict[str, Quantity], entry: dict | None) -> list[str]:
    """A message for each quantity that differs from its record although none of its revisions does."""
    messages = []
    for key, quantity in quantities.items():
        if _is_recorded(key, quantity, entry) and not _agrees(quantity, entry["numbers"][key]):
            suspects = " or ".join(quantity.revisions)
            messages.append(
                f"{name}: {suspects}'s numbers moved: raise its revision, then run scripts/golden\n"
                f"  {key} was {entry['numbers'][key]}\n"
                f"  {key} is  {_encoded(quantity)}"
            )
    return messages


def updated(quantities: dict[str, Quantity], entry: dict | None) -> dict:
    """The entry that a case should have. A quantity whose revisions stand keeps its recorded numbers."""
    revisions = {}
    numbers = {}
    for key, quantity in quantities.items():
        revisions |= quantity.revisions
        numbers[key] = entry["numbers"][key] if _is_recorded(key, quantity, entry) else _encoded(quantity)
    return {"revisions": revisions, "numbers": numbers}


def _is_recorded(key: str, quantity: Quantity, entry: dict | None) -> bool:
    """Whether the entry holds this quantity, from today's components at today's revisions."""
    if entry is None or key not in entry["numbers"]:
        return False
    return quantity.revisions.items() <= entry["revisions"].items()


def _agrees(quantity: Quantity, recorded: list) -> bool:
    now = np.array(quantity.numbers, dtype=float)
    before = np.array(recorded, dtype=float)
    if now.shape != before.shape:
        return False
    return bool(np.isclose(now, before, rtol=quantity.tolerance, atol=quantity.floor, equal_nan=True).all())


def _encoded(quantity: Quantity) -> list:
    """JSON has no infinity and no NaN, so those are written as the text that `float` reads."""
    numbers = np.array(quantity.numbers, dtype=float).tolist()
    return [float(f"{number:.{DIGITS}g}") if math.isfinite(number) else str(number) for number in numbers]
