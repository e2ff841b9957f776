"""How models were trained, in words."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from seqtheory.analysis.points import grouped

Row = Mapping[str, Any]

_OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "lbfgs": "L-BFGS", "bfgs": "BFGS", "soap": "SOAP"}
_BY_MODEL = ("length", "batch_size")  # Their defaults follow the model, by one rule for all.
_NUMBER = re.compile(r"\d*\.?\d+(?:e[-+]?\d+)?")


class Tuning(NamedTuple):
    """An optimiser, and the learning rates that were given to it. Old rows name neither.

    `searches` marks `learning_rate=auto`. That is one treatment, although it leads each seed to rates of its own.
    `conditions` are the other settings that change the weights, in words.
    """

    optimiser: str | None
    rates: tuple[float, ...]
    searches: bool = False
    conditions: tuple[str, ...] = ()

    def __str__(self) -> str:
        """With every rate, since two lists may differ only between their ends."""
        words = ["rate searched"] * self.searches
        if self.rates:
            words.append(f"rate{'s' * (len(self.rates) > 1)} {', '.join(f'{rate:g}' for rate in self.rates)}")
        words += self.conditions
        return (self.optimiser or "an unrecorded optimiser") + f" ({'; '.join(words)})" * bool(words)


def optimiser(row: Row) -> str | None:
    """The optimisers that the trial was put through, in their order."""
    name = row.get("optimizer", row.get("solver.optimizer"))
    return f"Adam then {_OPTIMISERS[name]}" if row.get("adam_steps") else _OPTIMISERS.get(name, name)


def tuning(row: Row) -> Tuning:
    """That of one trial."""
    searches = bool(row.get("search")) and not _is_set(row, "learning_rate")
    keys = ["steps", "weight_decay", *(key for key in _BY_MODEL if _is_set(row, key))]
    sizes = [f"{_spoken(key)} {_span({row[key]})}" for key in keys if row.get(key)]
    given = _start_and_trainer(row.get("solver.start"), json.loads(row.get("solver.trainer") or "{}"))
    return Tuning(optimiser(row), () if searches else tuple(sorted(_rates(row))), searches, (*sizes, *given))


def contrasted(one: Sequence[Tuning], other: Sequence[Tuning]) -> list[str]:
    """Two different treatments in words, without the conditions that they share."""
    shared = set.intersection(*(set(each.conditions) for each in (*one, *other)))

    def own(each: Tuning) -> str:
        return str(each._replace(conditions=tuple(words for words in each.conditions if words not in shared)))

    return [" or ".join(map(own, side)) for side in (one, other)]


def tunings(shown: Iterable[Row], tried: Iterable[Row]) -> list[Tuning]:
    """The optimisers of the `shown` rows, each with all its rates among the rows that those were picked from."""
    others, found = {tuning(row) for row in tried}, []
    for name in sorted({optimiser(row) for row in shown}, key=str):
        alike = [other for other in others if other.optimiser == name]
        rates = sorted({rate for other in alike for rate in other.rates})
        conditions = sorted({words for other in alike for words in other.conditions})
        found.append(Tuning(name, tuple(rates), any(other.searches for other in alike), tuple(conditions)))
    return found


def protocol(rows: Sequence[Row], axis: str, asked: Mapping[str, Any]) -> str:
    """Of a curve along `axis`. Rows hold the settings as resolved; one that an old row lacks is given as `asked`."""
    is_old = "optimizer" not in rows[0]
    parts = []
    for column in ("steps", "length", "weight_decay", *["batch_size"] * bool(asked.get("batch_size"))):
        if values := {row[column] for row in rows if row.get(column)}:
            parts.append(f"{_spoken(column)} {_span(values)}")
        elif is_old and column in asked:
            parts.append(f"{column} {asked[column] or 'default'}")
    parts += _start_and_trainer(asked.get("start"), asked.get("trainer") or {})
    seeds = {row["seed"] for row in rows} - {None}
    parts.append(f"{len(seeds)} seed{'s' * (len(seeds) > 1)}" if seeds else "deterministic")
    if alone := sum(map(_is_adam_alone, rows)):
        parts.append(f"Adam's weights kept in {alone} of {len(rows)}")

    alike = grouped(rows, optimiser)
    if len(alike) > 1:  # `optimizer=auto` goes by the model's size.
        each = [f"{_words(own, is_old)} ({axis} {_span({row[axis] for row in own})})" for own in alike.values()]
        return "; ".join([*each, ", ".join(parts)])
    return ", ".join(filter(None, [_words(rows, is_old), *parts]))


def _is_set(row: Row, setting: str) -> bool:
    """Whether it was not left at its default. Only the solver's label tells: the columns hold it as resolved."""
    return f"{setting}=" in row["method"]


def _is_adam_alone(row: Row) -> bool:
    """Whether Adam's weights were kept although another optimiser followed it."""
    return row["status"] == "ok" and bool(row.get("adam_steps")) and row.get("weights_from") == "adam"


def _start_and_trainer(start: str | None, trainer: Mapping[str, Any]) -> list[str]:
    words = [f"{key} {' and '.join(value) if isinstance(value, list) else value}" for key, value in trainer.items()]
    if start not in (None, "random"):
        words.append("from the construction" if start == "construction" else "from stored weights")
    return words


def _spoken(column: str) -> str:
    return column.replace("_", " ")


def _rates(row: Row) -> set[float]:
    """Those that were tried. After a search, `learning_rate` is only the one that the seed picked."""
    rate = row.get("learning_rate", row.get("solver.learning_rate"))
    searched = {float(number) for number in _NUMBER.findall(str(row.get("search") or ""))}
    return searched or ({float(rate)} if isinstance(rate, int | float) else set())


def _words(rows: Sequence[Row], is_old: bool) -> str:
    """The optimiser that these rows share, and their rates."""
    ((name, rates, searches, _),) = tunings(rows, rows)
    words = [f"optimiser {name}"] if name else []
    if searches:
        words.append("rate searched")
    elif rates:
        words.append(f"rate {'picked of ' * (len(rates) > 1)}{_span(set(rates))}")
    elif is_old and name:
        words.append("rate default")
    return ", ".join(words)


def _span(values: set[Any]) -> str:
    ends = dict.fromkeys([min(values), max(values)])
    return " to ".join(f"{value:g}" if isinstance(value, float) else str(value) for value in ends)
