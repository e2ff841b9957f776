"""`seqtheory list`: what is registered."""

import argparse
import dataclasses
import inspect
from typing import Any

from seqtheory.cli import terminal
from seqtheory.core.component import Component
from seqtheory.core.errors import unknown
from seqtheory.engine import registry

MAX_ITEMS = 4  # Of a default that is a list, so that a component fits on a line.
_PLURALS = {plural: kind for kind, (plural, _) in registry.KINDS.items()} | {"experiments": "experiment"}


def main(arguments: list[str]) -> int:
    """List every kind, one kind, or one component with its whole description."""
    parser = argparse.ArgumentParser("seqtheory list", description=main.__doc__)
    parser.add_argument("what", nargs="?", help=f"a component's name, or one of: {', '.join(_PLURALS)}")
    what = parser.parse_args(arguments).what
    everything = {plural: registry.entries(kind) for plural, kind in _PLURALS.items()}
    kinds = [plural for plural, kind in _PLURALS.items() if what in (None, plural, kind)]
    for plural in kinds:
        terminal.say(f"\n{plural}")
        for name, entry in everything[plural].items():
            _show(name, entry, whole=False)
    if not kinds:
        named = [entries[what] for entries in everything.values() if what in entries]
        if not named:
            raise unknown("kind or component", what, [*_PLURALS, *(n for each in everything.values() for n in each)])
        for entry in named:
            _show(what, entry, whole=True)
    return 0


def _show(name: str, entry: registry.Entry, whole: bool) -> None:
    is_class = isinstance(entry.value, type)
    text = (inspect.getdoc(entry.value) if is_class else entry.value.get("description")) or ""
    facts = _facts(entry.value) if is_class else []
    lines = [f"  {name}  [{entry.origin}]  {'  '.join(facts)}".rstrip()]
    lines += [f"      {line}" for line in text.splitlines()[: None if whole else 1]]
    print("\n".join(lines))


def _facts(cls: Any) -> list[str]:
    facts = [f"{field.name}={_default(field)}" for field in dataclasses.fields(cls)]
    if cls.kind == "architecture":
        return [*facts, f"(budget: {', '.join(f'{axis} <= {limit:,}' for axis, (_, limit) in cls.axes.items())})"]
    if cls.kind == "bound":
        return [*facts, f"({cls.side}, {cls.source})"]
    return [*facts, f"({cls.kind}={cls.family})"] if cls.kind in ("solver", "norm") else facts


def _default(field: dataclasses.Field[Any]) -> str:
    if field.default is dataclasses.MISSING:
        return "?"
    if isinstance(field.default, tuple):
        items = [f"{item:.3g}" if isinstance(item, float) else str(item) for item in field.default]
        return f"[{','.join(items if len(items) <= MAX_ITEMS else [*items[: MAX_ITEMS - 1], '...'])}]"
    return field.default.label if isinstance(field.default, Component) else str(field.default)
