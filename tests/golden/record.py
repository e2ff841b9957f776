"""Records the golden values that are new, or whose revisions changed. Refuses numbers that moved without either."""

import argparse
import sys
import tempfile
from pathlib import Path

from . import values
from .cases import CASES


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/golden", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="run only the cases with one of these in their name")
    parts = parser.parse_args(arguments).parts
    for part in parts:
        if not any(part in name for name in CASES):
            parser.error(f"no case in tests/golden/cases has {part!r} in its name")
    chosen = [name for name in CASES if not parts or any(part in name for part in parts)]

    before = values.read()
    after = {name: entry for name, entry in before.items() if name in CASES}
    refusals = []
    for name in chosen:
        with tempfile.TemporaryDirectory() as folder:
            quantities = dict(CASES[name].quantities(Path(folder)))
        refusals += values.moved(name, quantities, before.get(name))
        after[name] = values.updated(quantities, before.get(name))

    if refusals:
        print(*refusals, sep="\n", file=sys.stderr)
        print("Nothing was written. If you changed the case itself, give it a new name.", file=sys.stderr)
        return 1

    values.write(after)
    changed = [name for name in sorted(before | after) if before.get(name) != after.get(name)]
    for name in changed:
        print("recorded" if name in after else "dropped", name)
    print(f"Cases run: {len(chosen)}. Entries changed: {len(changed)}.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
