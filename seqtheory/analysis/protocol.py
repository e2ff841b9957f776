"""How models were trained, in words."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Row = Mapping[str, Any]

_OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "lbfgs": "L-BFGS", "bfgs": "BFGS", "soap": "SOAP"}
_NUMBER = re.compile(r"\d*\.?\d+(?:e[-+]?\d+)?")


class Tuning(NamedTuple):
    """An optimiser, and the learning rates that were given to it. Old rows name neither.

    `searches` marks `learning_rate=auto`. That is one treatment, although it leads each seed to rates of its own.
    """

    optimiser: str | None
    rates: tuple[float, ...]
    searches: bool = False

    def __str__(self) -> str:
        """With every rate, since two lists may differ only between their ends."""
        words = ["rate searched"] * self.searches
        if self.rates:
            words.append(f"rate{'s' * (len(self.rates) > 1)} {', '.join(f'{rate:g}' for rate in self.rates)}")
        return (self.optimiser or "an unrecorded optimiser") + f" ({'; '.join(words)})" * bool(words)


def optimiser(row: Row) -> str | None:
    """The optimisers that the trial was put through, in their order. Its column names only one of them."""
    name = row.get("optimizer", row.get("solver.optimizer"))
    is_after_adam = name == "bfgs" and bool(_rates(row))  # BFGS has no rate of its own.
    if name == "soap" and not _is_set(row, "optimizer"):
        is_after_adam = "output_scale" in row and not _is_set(row, "start")
    if _is_adam_alone(row) and row["status"] == "ok":
        return "Adam then BFGS"
    return f"Adam then {_OPTIMISERS[name]}" if is_after_adam else _OPTIMISERS.get(name, name)


def tuning(row: Row) -> Tuning:
    """That of one trial."""
    searches = bool(row.get("search")) and not _is_set(row, "learning_rate")
    return Tuning(optimiser(row), () if searches else tuple(sorted(_rates(row))), searches)


def tunings(shown: Iterable[Row], tried: Iterable[Row]) -> list[Tuning]:
    """The optimisers of the `shown` rows, each with all its rates among the rows that those were picked from."""
    others, found = {tuning(row) for row in tried}, []
    for name in sorted({optimiser(row) for row in shown}, key=str):
        alike = [other for other in others if other.optimiser == name]
        rates = sorted({rate for other in alike for rate in other.rates})
        found.append(Tuning(name, tuple(rates), any(other.searches for other in alike)))
    return found


def protocol(rows: Sequence[Row], axis: str, asked: Mapping[str, Any]) -> str:
    """Of a curve along `axis`. Rows hold the settings as resolved; one that an old row lacks is given as `asked`."""
    finished = [row for row in rows if row["status"] == "ok"]  # A diverged one holds only the run that it got to.
    planned = [row for row in finished if not _is_adam_alone(row)] or finished or rows
    is_old = "optimizer" not in planned[0]
    parts = []
    for column in ("steps", "length", "weight_decay"):
        if values := {row[column] for row in planned if row.get(column)}:
            parts.append(f"{column.replace('_', ' ')} {_span(values)}")
        elif is_old and column in asked:
            parts.append(f"{column} {asked[column] or 'default'}")
    for key, value in (asked.get("trainer") or {}).items():
        parts.append(f"{key} {' and '.join(value) if isinstance(value, list) else value}")
    if (start := asked.get("start", "random")) != "random":
        parts.append("from the construction" if start == "construction" else "from stored weights")
    seeds = {row["seed"] for row in rows} - {None}
    parts.append(f"{len(seeds)} seed{'s' * (len(seeds) > 1)}" if seeds else "deterministic")
    if any(map(_is_adam_alone, finished)):
        parts.append("Adam alone where BFGS failed")

    alike: dict[str | None, list[Row]] = {}
    for row in planned:
        alike.setdefault(optimiser(row), []).append(row)
    if len(alike) > 1:  # `optimizer=auto` goes by the model's size.
        each = [f"{_words(own, is_old)} ({axis} {_span({row[axis] for row in own})})" for own in alike.values()]
        return "; ".join([*each, ", ".join(parts)])
    return ", ".join(filter(None, [_words(planned, is_old), *parts]))


def _is_set(row: Row, setting: str) -> bool:
    """Whether it was not left at its default. Only the solver's label tells: the columns hold it as resolved."""
    return f"{setting}=" in row["method"]


def _is_adam_alone(row: Row) -> bool:
    """Whether Adam's weights were kept although another optimiser was to follow it."""
    knows_auto = "solver.trainer" in row  # Before that setting, the default was Adam.
    return row.get("optimizer") == "adam" and knows_auto and "optimizer=adam" not in row["method"]


def _rates(row: Row) -> set[float]:
    """Those that were tried. After a search, `learning_rate` is only the one that the seed picked."""
    rate = row.get("learning_rate", row.get("solver.learning_rate"))
    searched = {float(number) for number in _NUMBER.findall(str(row.get("search") or ""))}
    return searched or ({float(rate)} if isinstance(rate, int | float) else set())


def _words(rows: Sequence[Row], is_old: bool) -> str:
    """The optimiser that these rows share, and their rates."""
    ((name, rates, searches),) = tunings(rows, rows)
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
