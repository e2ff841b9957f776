"""What a nonlinear recurrence gains over a linear or an affine one with as many states."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple

from seqtheory.analysis.claims import bound_text, confidence_text, lower_label
from seqtheory.analysis.curves import Curve, Task
from seqtheory.analysis.points import Point, ceiling, confidence_of, grouped
from seqtheory.analysis.tables import banded, still_improving, training, tuned
from seqtheory.core.architecture import HasKernel, State
from seqtheory.core.norm import STANDARD_ERRORS
from seqtheory.core.problem import Problem
from seqtheory.core.study import Chart, Panel, Series, Study, Trials
from seqtheory.core.target import KernelTarget

HYPOTHESES = {"N1": "a continuous state", "N3": "an affine state"}
BRACKET = "bracket"  # The group whose dashed series is drawn hatched.


class Ladder(NamedTuple):
    """A curve, with its problem and the declared state of each of its points."""

    curve: Curve
    problem: Problem
    states: Sequence[State]

    @property
    def name(self) -> str:
        return self.curve.family.removesuffix(", depth 1")

    @property
    def points(self) -> dict[int, Point]:
        """By their number of states."""
        return {state.size or 0: point for state, point in zip(self.states, self.curve.points, strict=True)}


class Line(NamedTuple):
    """One theorem's bounds by number of states. With `feedthrough`, an input may reach the output past the state."""

    letter: str
    source: str
    feedthrough: bool
    points: dict[int, Point]

    @property
    def hypothesis(self) -> str:
        return HYPOTHESES[self.source] + (" (feedthrough allowed)" if self.feedthrough else " and no feedthrough")

    @property
    def values(self) -> dict[int, float]:
        return {size: point.lower for size, point in sorted(self.points.items()) if point.lower}

    def binds(self, ladder: Ladder) -> bool:
        """A bound that allows feedthrough also holds without it."""
        is_path_allowed = self.feedthrough or not any(state.feedthrough for state in ladder.states)
        return is_path_allowed and all(_meets(state, self.source) for state in ladder.states)


class Comparison(NamedTuple):
    """The models of one task, and its lines, of which the one that allows feedthrough comes last."""

    task: Task
    ladders: Sequence[Ladder]
    lines: Sequence[Line]

    @property
    def has_linear_target(self) -> bool:
        return isinstance(self.ladders[0].problem.target, KernelTarget)

    def bound_by(self, line: Line) -> list[Ladder]:
        return [ladder for ladder in self.ladders if line.binds(ladder)]

    def line_of(self, ladder: Ladder) -> Line | None:
        return next((line for line in self.lines if line.binds(ladder)), None)


@dataclass(frozen=True)
class DoesNonlinearityHelp(Study):
    """Errors against the number of states, on finite horizons, with N1 or N3 under the models that it binds."""

    def charts(self, results: Trials) -> list[Chart]:
        ladders = [ladder for curve in tuned(results) if (ladder := _ladder(results, curve))]
        tasks = grouped(ladders, lambda ladder: ladder.curve.task)
        comparisons = [Comparison(task, own, lines) for task, own in tasks.items() if (lines := _lines(own))]
        if not comparisons:
            return []
        comparisons.sort(key=lambda each: (not each.has_linear_target, each.task))
        sentences = [sentence for comparison in comparisons for sentence in _findings(comparison)]
        sentences.append(
            "An affine state is h <- A(x) h + b(x), with an output that is affine in h, and no convolution before it. "
            "Without feedthrough, the output reads only the new state; with it, a linear model gains too. Brackets "
            f"and separations add {STANDARD_ERRORS} standard errors to a sampled error. A curve is the median over "
            "seeds, in a band from the best to the worst, and a trained error is no limit of its architecture."
        )
        shown = [ladder.curve for comparison in comparisons for ladder in comparison.ladders]
        caption = " ".join(sentences) + still_improving(shown)
        return [Chart("Does nonlinearity help?", caption, [_panel(comparison) for comparison in comparisons])]


def _ladder(results: Trials, curve: Curve) -> Ladder | None:
    """None unless each point has its own number of states. On all lags, a bound would also depend on the run."""
    problem = results.problem(curve.points[0].rows[0]["trial"])
    declared = [problem.architecture.carried_state(point.budget, problem.target.signature) for point in curve.points]
    states = [state for state in declared if state and state.size]
    if len({state.size for state in states}) < len(declared) or not isinstance(problem.horizon, int):
        return None
    return Ladder(curve, problem, states)


def _meets(state: State, source: str) -> bool:
    """After a short convolution N3 cuts elsewhere, and does not count the buffer: that would be another line."""
    return state.continuous if source == "N1" else state.affine and state.span == 1


def _lines(ladders: Iterable[Ladder]) -> list[Line]:
    """Where several rows give a value, the least is taken, so that it keeps the confidence of a single bound."""
    found: dict[tuple[bool, str], dict[int, Point]] = {}
    for ladder in ladders:
        for (size, point), state in zip(ladder.points.items(), ladder.states, strict=True):
            source = point.rows[0]["lower_source"]
            if source in HYPOTHESES and point.lower and _meets(state, source):
                points = found.setdefault((state.feedthrough, source), {})
                points[size] = min(point, points.get(size, point), key=lambda each: each.lower or 0.0)
    lettered = zip(ascii_uppercase, sorted(found), strict=False)
    return [Line(letter, source, feedthrough, found[feedthrough, source]) for letter, (feedthrough, source) in lettered]


def _upper_ends(ladders: Iterable[Ladder]) -> dict[int, float]:
    """By number of states, the least error that one of these models achieves. An error from below gives none."""
    ends: dict[int, float] = {}
    for ladder in ladders:
        for size, point in ladder.points.items():
            if point.achieved is not None:
                ends[size] = min(point.achieved, ends.get(size, math.inf))
    return ends


def _panel(comparison: Comparison) -> Panel:
    first, *others = comparison.lines
    sizes, lower = list(first.values), list(first.values.values())
    ends = _upper_ends(comparison.bound_by(first))
    series = [Series(_legend(first), sizes, lower, "dashed", lower, [ends.get(m, math.nan) for m in sizes], BRACKET)]
    for line in others:
        series.append(Series(_legend(line), list(line.values), list(line.values.values()), "dotted", group=BRACKET))
    series += [_errors(ladder, comparison.line_of(ladder)) for ladder in comparison.ladders]

    notes = [f"{line.letter} binds every model with {line.hypothesis}." for line in comparison.lines]
    if ends:
        notes.append(f"Hatched: where the best model that {first.letter} binds must lie.")
    if any(point.from_below for ladder in comparison.ladders for point in ladder.curve.points):
        notes.append("From below: the worst input that a search found. The true error may be larger.")
    notes.append(training(ladder.curve for ladder in comparison.ladders))
    task = comparison.task
    title = f"{'Linear' if comparison.has_linear_target else 'Nonlinear'}: {task}"
    return Panel(title, "states", task.quantity, series, xscale="linear", note="\n".join(filter(None, notes)))


def _legend(line: Line) -> str:
    return f"{line.letter}: {lower_label(list(line.points.values()))}"


def _errors(ladder: Ladder, line: Line | None) -> Series:
    facts = [f"bound by {line.letter}" if line else "no line binds it"]
    facts += ["from below"] * any(point.from_below for point in ladder.curve.points)
    label = f"{ladder.name}, {ladder.curve.made} ({'; '.join(facts)})"
    return banded(label, ((size, point.errors) for size, point in ladder.points.items()))


def _findings(comparison: Comparison) -> list[str]:
    """On a linear target the room under the linear models, on another the bracket; then who passes under the lines."""
    found = _room(comparison) if comparison.has_linear_target else _bracket(comparison)
    unbound = [ladder for ladder in comparison.ladders if not comparison.line_of(ladder)]
    found += [_separation(ladder, comparison.lines[-1]) for ladder in unbound]
    return [f"On {comparison.task}: {'; '.join(found)}."] if found else []


def _factor(ladders: Iterable[Ladder], line: Line) -> str | None:
    """The largest ratio of these models' least error to the line, with the sizes that it was taken over."""
    ratios = {size: end / line.values[size] for size, end in _upper_ends(ladders).items() if size in line.values}
    if not ratios:
        return None
    sizes = ", ".join(map(str, sorted(ratios)))
    return f"a factor of {bound_text(max(ratios.values()), 'upper', 2)} at {sizes} states{_at_confidence(line)}"


def _at_confidence(line: Line) -> str:
    text = confidence_text(confidence_of(line.points.values()))
    return f" ({text} for each bound)" if text else ""


def _room(comparison: Comparison) -> list[str]:
    linear = [ladder for ladder in comparison.ladders if isinstance(ladder.problem.architecture, HasKernel)]
    return [
        f"no model with {line.hypothesis} beats the linear model of its size by more than {factor}"
        for line in comparison.lines
        if (factor := _factor(linear, line))
    ]


def _bracket(comparison: Comparison) -> list[str]:
    line = comparison.lines[0]
    factor = _factor(comparison.bound_by(line), line)
    return [f"the best error with {line.hypothesis} is known within {factor}"] if factor else []


def _separation(ladder: Ladder, line: Line) -> str:
    """Of the models that pass under the line with every seed, the one that outdoes the most states for its own."""
    worst = {
        size: max(ceiling(row, STANDARD_ERRORS) for row in point.rows)
        for size, point in ladder.points.items()
        if not point.from_below and not point.diverged
    }
    bounds = line.values
    pairs = [(size, rival) for size in worst for rival in bounds if rival >= size and worst[size] < bounds[rival]]
    if not pairs:
        return f"{ladder.name}, which no line binds, is not shown to pass under {line.letter} with every seed"
    size, rival = max(pairs, key=lambda pair: pair[1] / pair[0])
    seeds = len(ladder.points[size].rows)
    each = f" in each of {seeds} seeds" * (seeds > 1)
    return (
        f"there is a separation, since {ladder.name} with {_states(size)} errs by at most "
        f"{bound_text(worst[size], 'upper', 2)}{each}, and no model with {line.hypothesis} goes below "
        f"{bound_text(bounds[rival], 'lower', 2)} with {_states(rival)}{_at_confidence(line)}"
    )


def _states(count: int) -> str:
    return f"{count} state{'s' * (count > 1)}"
