"""`seqtheory remove`: take chosen trials out of a results folder."""

import argparse
from collections.abc import Sequence
from typing import Any

from seqtheory import api
from seqtheory.cli import terminal
from seqtheory.core.errors import InputError, unknown
from seqtheory.engine.results import Results

SHOWN = ("trial", "target", "architecture", "solver", "width", "seed", "norm", "horizon", "status")


def main(arguments: list[str]) -> int:
    """Remove trials, with the weights and data that only they use. Without --yes it only lists them."""
    parser = argparse.ArgumentParser("seqtheory remove", description=main.__doc__)
    parser.add_argument("folder", metavar="DIR", help="the `out` of a sweep")
    parser.add_argument("choices", nargs="+", metavar="TRIAL|COLUMN=VALUE", help="such as status=failed width=2,4")
    parser.add_argument("--yes", action="store_true", help="really remove them")
    parsed = parser.parse_intermixed_args(arguments)
    results = api.load(parsed.folder)
    rows = chosen(results, parsed.choices)
    cells = [["" if row.get(key) is None else str(row[key]) for key in SHOWN] for row in rows[: terminal.MAX_ROWS]]
    terminal.show_table(SHOWN, cells)
    count = f"{len(rows):,} of {len(results.records):,} trials"
    if parsed.yes:
        api.remove(parsed.folder, [row["trial"] for row in rows])
    terminal.say(f"Removed {count}." if parsed.yes else f"This would remove {count} for good. Add --yes to do it.")
    return 0


def chosen(results: Results, choices: Sequence[str]) -> list[dict[str, Any]]:
    """The rows that are among the named trials, if any is named, and meet every condition."""
    trials = {results.record(choice)["trial"] for choice in choices if "=" not in choice}
    rows = [row for row in results.rows if not trials or row["trial"] in trials]
    columns = {column for row in results.rows for column in row}
    for column, _, wanted in (choice.partition("=") for choice in choices if "=" in choice):
        if column not in columns:
            raise unknown("column", column, columns)
        left = [row for row in rows if any(_matches(row, column, each) for each in {wanted, *wanted.split(",")})]
        if not left:
            present = sorted({str(row.get(column)) for row in rows})[: terminal.MAX_ROWS]
            raise InputError(f"None of these trials has {column}={wanted}. They have: {', '.join(present)}.")
        rows = left
    return rows


def _matches(row: dict[str, Any], column: str, wanted: str) -> bool:
    """A number matches by value, and a component by its label or its bare name."""
    value = row.get(column)
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return value == float(wanted)
        except ValueError:
            return False
    return wanted.lower() in (str(value).lower(), row.get(f"{column}.name"))
