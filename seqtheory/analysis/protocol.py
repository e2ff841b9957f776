"""How models were trained, in words."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Row = Mapping[str, Any]

_OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "lbfgs": "L-BFGS", "bfgs": "Adam then BFGS", "soap": "SOAP"}
_NUMBER = re.compile(r"\d*\.?\d+(?:e[-+]?\d+)?")


class Tuning(NamedTuple):
    """An optimiser, and the learning rates that were tried for it. Old rows name neither."""

    optimiser: str | None
    rates: tuple[float, ...]

    @property
    def rate_text(self) -> str | None:
        if len(self.rates) > 1:
            return f"rate picked of {self.rates[0]:g} to {self.rates[-1]:g}"
        return f"rate {self.rates[0]:g}" if self.rates else None

    def __str__(self) -> str:
        """With every rate, since two searches may differ only between their ends."""
        rates = f" (rate{'s' * (len(self.rates) > 1)} {', '.join(f'{rate:g}' for rate in self.rates)})"
        return (self.optimiser or "an unrecorded optimiser") + rates * bool(self.rates)


def tuning(row: Row) -> Tuning:
    """That of one trial. After a search, its `learning_rate` is only the rate that its seed picked."""
    name, rate = (row.get(key, row.get(f"solver.{key}")) for key in ("optimizer", "learning_rate"))
    searched = {float(number) for number in _NUMBER.findall(str(row.get("search") or ""))}
    fixed = [float(rate)] if isinstance(rate, int | float) else []
    return Tuning(_OPTIMISERS.get(name, name), tuple(sorted(searched or fixed)))


def tunings(shown: Iterable[Row], tried: Iterable[Row]) -> list[Tuning]:
    """The optimisers of the `shown` rows, each with all its rates among the rows that those were picked from."""
    others = {tuning(row) for row in tried}
    return [
        Tuning(name, tuple(sorted({rate for other in others if other.optimiser == name for rate in other.rates})))
        for name in sorted({tuning(row).optimiser for row in shown}, key=str)
    ]


def protocol(rows: Sequence[Row], axis: str, asked: Mapping[str, Any]) -> str:
    """Of a curve along `axis`. Rows hold the settings as resolved; one that an old row lacks is given as `asked`."""
    is_old = "optimizer" not in rows[0]
    parts = []
    for column in ("steps", "length", "weight_decay"):
        if values := {row[column] for row in rows if row.get(column)}:
            parts.append(f"{column.replace('_', ' ')} {_span(values)}")
        elif is_old and column in asked:
            parts.append(f"{column} {asked[column] or 'default'}")
    if asked.get("start") == "construction":
        parts.append("from the construction")
    seeds = {row["seed"] for row in rows} - {None}
    parts.append(f"{len(seeds)} seed{'s' * (len(seeds) > 1)}" if seeds else "deterministic")

    places: dict[Tuning, set[int]] = {}
    for row in rows:
        places.setdefault(tuning(row), set()).add(row[axis])
    if len(places) > 1:  # `optimizer=auto` goes by the model's size.
        each = [f"{_words(key, is_old)} ({axis} {_span(budgets)})" for key, budgets in places.items()]
        return "; ".join([*each, ", ".join(parts)])
    return ", ".join(filter(None, [_words(next(iter(places)), is_old), *parts]))


def _words(tuning: Tuning, is_old: bool) -> str:
    if not tuning.optimiser:
        return tuning.rate_text or ""
    rate = tuning.rate_text or ("rate default" if is_old else None)
    return ", ".join(filter(None, [f"optimiser {tuning.optimiser}", rate]))


def _span(values: set[Any]) -> str:
    ends = dict.fromkeys([min(values), max(values)])
    return " to ".join(f"{value:g}" if isinstance(value, float) else str(value) for value in ends)
