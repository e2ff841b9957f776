"""The claims that a verdict is made of. Each holds its evidence, and prints as one sentence."""

import decimal
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from seqtheory.analysis.curves import Constant, Curve
from seqtheory.analysis.points import Point, Unit, confidence_of
from seqtheory.analysis.protocol import Tuning, contrasted
from seqtheory.analysis.rates import Rate
from seqtheory.analysis.significance import LEVEL, MIN_SEEDS
from seqtheory.core.architecture import Budget


def bound_text(value: float | None, side: Literal["lower", "upper"], digits: int = 3) -> str | None:
    """A bound in few digits, rounded so that it is still a bound."""
    if value is None:
        return None
    rounding = decimal.Context(digits, decimal.ROUND_FLOOR if side == "lower" else decimal.ROUND_CEILING)
    return f"{float(rounding.create_decimal(repr(value))):.{digits}g}"


def confidence_text(confidence: float) -> str | None:
    """Such as "confidence 99.9999%", rounded down; None for a proof."""
    if confidence == 1:
        return None
    digits = 2 - math.floor(math.log10(1 - confidence))  # The chance of failure shows to about two.
    percent = decimal.Decimal(f"{confidence:.15f}").scaleb(2)
    return f"confidence {decimal.Context(digits, decimal.ROUND_FLOOR).normalize(percent):f}%"


def lower_label(points: Sequence[Point], remark: str | None = None) -> str:
    """The legend of these points' lower bounds: their theorems, and their confidence unless all are proven."""
    sources = ", ".join(sorted({point.rows[0]["lower_source"] for point in points if point.lower}))
    facts = "; ".join(filter(None, [sources, confidence_text(confidence_of(points)), remark]))
    return f"lower bound ({facts})"


def shape_text(budget: Budget) -> str:
    """Such as "width 2, depth 7"."""
    return ", ".join(f"{axis} {value}" for axis, value in budget.items())


class Entry(NamedTuple):
    """A point, with its curve."""

    curve: Curve
    point: Point

    @property
    def error_text(self) -> str:
        point = self.point
        if point.at_floor and point.interval:
            return f"no mistake on the test sample (95% interval: up to {bound_text(point.interval[1], 'upper', 2)})"
        return "the numerical floor" if point.at_floor else f"{'at least ' * point.from_below}{point.error:.3g}"


class Standing(NamedTuple):
    """What one architecture and solver put forward out of `tried` points: the one picked, or all if none may be.

    `choice` says how the one was picked. `settings` names each entry's solver, where several settings ran.
    `tunings` holds the optimisers of trained entries, each with every rate that was tried for it.
    """

    entries: Sequence[Entry]
    tried: int
    choice: str | None = None
    settings: Sequence[str] = ()
    tunings: Sequence[Tuning] = ()

    @property
    def architecture(self) -> str:
        return self.entries[0].curve.architecture

    @property
    def made(self) -> str:
        return self.entries[0].curve.made

    def __str__(self) -> str:
        return self.text("parameters")

    def text(self, unit: Unit) -> str:
        """The error and its facts, of which the size in `unit` is one."""
        first, last = self.entries[0], self.entries[-1]
        point, facts = first.point, [self.made]
        if len(self.entries) > 1:
            facts.append(f"{self.tried} models, none picked for want of a common validation error")
            facts += ["medians over seeds"] * any(len(entry.point.rows) > 1 for entry in self.entries)
            facts += ["some extrapolated"] * any(entry.point.extrapolation for entry in self.entries)
            return f"{first.error_text} to {last.error_text} ({'; '.join(facts)})"
        facts += [f"solver {name}" for name in self.settings]
        states = f"{point.states:,} states, " if unit == "states" else ""
        facts.append(f"{shape_text(point.budget)}, {states}{point.parameters:,} parameters")
        if point.spread:
            facts.append("median of " * (len(point.rows) > 1) + point.spread)
        return f"{first.error_text} ({'; '.join(filter(None, [*facts, self.choice, point.extrapolation]))})"


class Reaches(NamedTuple):
    """What an architecture's models gave."""

    standing: Standing

    def __str__(self) -> str:
        return f"{self.standing.architecture} reaches {self.standing}."


class Ranking(NamedTuple):
    """The leader, and its nearest rival or else one not beaten, of the models within `limit` of the `unit`.

    "wins": a model of `first` beats every such model of every other architecture. "floor": both are at the numerical
    floor. "tie": their errors are certain, and close. "undecided": the evidence gives no order.
    """

    outcome: Literal["wins", "floor", "tie", "undecided"]
    limit: int
    first: Standing
    second: Standing
    unit: Unit = "parameters"

    def __str__(self) -> str:
        a, b = self.first.architecture, self.second.architecture
        points = [entry.point for standing in (self.first, self.second) for entry in standing.entries]
        one, other = self.first.entries[0].point.interval, self.second.entries[0].point.interval
        overlap = one and other and max(one[0], other[0]) <= min(one[1], other[1])  # More seeds would not part these.
        few = not overlap and any(point.is_random and len(point.lineages) < MIN_SEEDS for point in points)
        best = "makes no mistake" if points[0].interval else "reaches the numerical floor"
        finding = {
            "wins": f"{a} wins" + f" at the {LEVEL:.0%} level" * any(not point.is_certain for point in points),
            "floor": f"more than one architecture {best}",
            "tie": f"{a} and {b} tie",
            "undecided": "there are too few seeds for a winner" if few else "no winner is established",
        }[self.outcome]
        first, second = self.first.text(self.unit), self.second.text(self.unit)
        errors = f"it reaches {first}, against" if self.outcome == "wins" else f"{first} for {a}, and"
        scope = f"Of the models that ran with at most {self.limit:,} {self.unit}"
        return " ".join(filter(None, [f"{scope}, {finding}: {errors} {second} for {b}.", self._unlike]))

    @property
    def _unlike(self) -> str | None:
        """What differs beside the architectures."""
        if self.first.made != self.second.made:
            return f"One is {self.first.made} and the other {self.second.made}, so this compares solvers too."
        if self.first.tunings != self.second.tunings:
            one, other = contrasted(self.first.tunings, self.second.tunings)
            return f"One is trained by {one} and the other by {other}, so this compares their training too."
        return None


class CannotGoBelow(NamedTuple):
    """A lower bound, for exactly this value of every axis."""

    architecture: str
    budget: Budget
    lower: float
    confidence: float = 1.0

    def __str__(self) -> str:
        others = "; other shapes of that size may" * (len(self.budget) > 1)
        level = bound_text(self.lower, "lower")
        opening = f"With {text}, no" if (text := confidence_text(self.confidence)) else "No"
        return f"{opening} {self.architecture} of {shape_text(self.budget)} can go below {level}{others}."


class MadeElsewhere(NamedTuple):
    """A model that the user brought. Nothing is known of how it was made, so it is ranked against no architecture."""

    entry: Entry

    def __str__(self) -> str:
        curve, point = self.entry
        row, bits = point.rows[0], f", rounded to {point.bits} bits" * bool(point.bits)
        states = "" if point.states is None else f", {point.states:,} declared states{bits}"
        said = f"{curve.architecture}, made elsewhere, reaches {self.entry.error_text}"
        said += f" ({point.parameters:,} parameters{states})."
        if row.get("held_out"):
            said += " It may have been trained on the test rows."
        if point.lower:
            confidence = f", with {text}" if (text := confidence_text(point.confidence)) else ""
            said += f" No model with its declared state can go below {bound_text(point.lower, 'lower')}{confidence}."
            said += f" That binds it only if the declaration is true ({row['state_evidence']})."
        return said


class AtChance(NamedTuple):
    """No model of these architectures that ran, with at most `limit` parameters if given, beats the constant.

    The sentence `names_limit` where it leads, or follows a ranking by states: "that size" would then be unclear.
    """

    architectures: Sequence[str]
    finding: str
    constant: Constant
    limit: int | None
    names_limit: bool = False

    def __str__(self) -> str:
        size = ""
        if self.limit:
            size = f" with at most {self.limit:,} parameters" if self.names_limit else " at that size"
        finding, names = self.finding.capitalize() + size, ", ".join(self.architectures)
        return f"{finding}: {names}. The best constant predictor has error {self.constant}."


class Stateless(NamedTuple):
    """Architectures that a ranking by states leaves out."""

    architectures: Sequence[str]

    def __str__(self) -> str:
        return f"Not ranked by states, for want of a declared one: {', '.join(self.architectures)}."


class Interpolated(NamedTuple):
    """The target stands for a function of which only values this far apart are known."""

    spacing: float

    def __str__(self) -> str:
        return f"The target is an interpolant of the function, read every {self.spacing:.2g}: a spike may hide between."


class FallsLike(NamedTuple):
    """A law fitted to one curve."""

    curve: Curve
    rate: Rate

    def __str__(self) -> str:
        return f"Over the {self.curve.axis}s that were {self.curve.made}, the error falls like {self.rate}."


class Unranked(NamedTuple):
    """No error is known from above."""

    all_diverged: bool

    def __str__(self) -> str:
        from_below = "These errors are estimates from below, so they rank no model."
        return "Every trial diverged." if self.all_diverged else from_below


Claim = Reaches | Ranking | CannotGoBelow | MadeElsewhere | AtChance | Stateless | Interpolated | FallsLike | Unranked
