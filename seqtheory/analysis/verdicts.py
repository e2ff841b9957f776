"""What one task's curves say: the winner, the cost of training, and the budget that an error needs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seqtheory.analysis.claims import (
    AtChance,
    CannotGoBelow,
    Claim,
    Entry,
    FallsLike,
    Interpolated,
    MadeElsewhere,
    Ranking,
    Reaches,
    Standing,
    Stateless,
    Unranked,
    confidence_text,
    shape_text,
)
from seqtheory.analysis.curves import Constant, Curve, Task, asks_states, best_constant, brackets, labels
from seqtheory.analysis.points import Point, Unit, grouped
from seqtheory.analysis.protocol import tunings
from seqtheory.analysis.rates import rate_of
from seqtheory.analysis.significance import CHANCE, LEVEL, TIE, against_chance, beats, clears_chance, yardstick
from seqtheory.core.norm import STANDARD_ERRORS

NESTED_AXES = ("width", "context")
"""Along these axes a built-in model can copy any smaller one, so a lower bound holds for every smaller budget too."""


class Need(NamedTuple):
    """With the other axes `fixed`, an error needs `axis` to be `at_least`, and `suffices` reaches it: both proven.

    `estimated` is a smaller budget, or the only one, whose sampled error is safely below. Either may be None.
    Where `at_least` rests on sampled bounds, it holds with `confidence`.
    """

    task: Task
    architecture: str
    axis: str
    error: float
    at_least: int
    suffices: int | None
    fixed: tuple[tuple[str, int], ...] = ()
    estimated: int | None = None
    confidence: float = 1.0

    def __str__(self) -> str:
        held = f" ({shape_text(dict(self.fixed))} held fixed)" if self.fixed else ""
        reached = f"{self.suffices} suffices" if self.suffices else "none on this ladder is proven to suffice"
        sampled = f"; {self.axis} {self.estimated} reaches it on the test sample" if self.estimated else ""
        sure = f" ({text})" if (text := confidence_text(self.confidence)) else ""
        return f"{self.axis} at least {self.at_least}{sure}, and {reached}{sampled}{held}"


class TrainingGap(NamedTuple):
    """A trained error, split in three: `unavoidable` + `unknown` + `left` = the median trained error.

    No model of the budget avoids the first; a model found by another solver or seed does avoid the last. Without
    such a model `left` is None, and all above the bound is unknown.
    """

    curve: Curve
    point: Point
    unavoidable: float
    unknown: float
    left: float | None


def need(family: Sequence[Curve], error: float) -> Need:
    """The smallest budget of one family that reaches `error`, bracketed."""
    first = family[0]
    points = [point for curve in family for point in curve.points]
    reaching = [p for p in points if p.achieved is not None and p.achieved + p.floor <= error]
    smallest = min((point.x for point in reaching), default=None)
    suffices = min((point.x for point in reaching if not point.is_sampled), default=None)
    too_small = {p.x for p in points if p.lower and p.lower > error and (smallest is None or p.x < smallest)}
    if first.is_built_in and first.axis in NESTED_AXES:
        at_least = max(too_small, default=0) + 1
    else:
        at_least = min(set(range(1, len(too_small) + 2)) - too_small)
    estimated = None if smallest == suffices else smallest
    doubts = {point.x: 1 - point.confidence for point in points if point.x < at_least}
    confidence = 1 - sum(doubts.values())
    return Need(first.task, first.family, first.axis, error, at_least, suffices, first.fixed, estimated, confidence)


def training_gaps(family: Sequence[Curve]) -> list[TrainingGap]:
    """The split of each trained error in one family, but for estimates from below."""
    by_x = {bracket.x: bracket for bracket in brackets(family)}
    gaps = []
    for curve in (curve for curve in family if curve.is_trained):
        for point in (point for point in curve.points if not point.from_below):
            _, lower, achieved, _ = by_x[point.x]
            assert achieved is not None
            unavoidable = min(lower or 0.0, point.error)
            left = point.error - STANDARD_ERRORS * (point.se or 0.0) - max(achieved, unavoidable)
            shown = left if left > point.floor else None
            gaps.append(TrainingGap(curve, point, unavoidable, point.error - unavoidable - (shown or 0.0), shown))
    return gaps


def caveats(point: Point, constant: Constant | None) -> str | None:
    """What must be said beside a point's error."""
    finding = against_chance(point, constant) if constant else None
    return "; ".join(filter(None, [point.extrapolation, finding and f"{finding} (constant: {constant})"])) or None


def verdict(same_task: Sequence[Curve]) -> str:
    """A few sentences on a task."""
    return " ".join(map(str, claims(same_task)))


def claims(same_task: Sequence[Curve]) -> list[Claim]:
    """What follows from one task's curves: of the architectures, and then of each model that was made elsewhere."""
    own = [curve for curve in same_task if not curve.is_measured]
    brought = (Entry(curve, point) for curve in same_task if curve.is_measured for point in curve.points)
    elsewhere = [MadeElsewhere(entry) for entry in brought]
    return [*(_of_architectures(own) if own or not elsewhere else []), *elsewhere]


def _of_architectures(same_task: Sequence[Curve]) -> list[Claim]:
    entries = [Entry(curve, point) for curve in same_task for point in curve.points]
    constant, limit = best_constant(same_task), None
    found: list[Claim]
    if all(entry.point.from_below for entry in entries):
        found = [Unranked(all_diverged=not entries)]
    elif len(_by_architecture(entries)) == 1:
        found = list(_summary(entries))
    else:
        found = _by_states(entries, constant) if asks_states(same_task) else []
        limit, entries = _within_common_size(entries, "parameters")
        by_parameters = list(_comparison(entries, limit, "parameters", constant))
        found += [] if _repeats(by_parameters, found) else [claim for claim in by_parameters if claim not in found]
    if constant:
        by_name = _by_architecture(entries).items()
        findings = {name: [against_chance(point, constant) for _, point in own] for name, own in by_name}
        mildest = {name: min(own, key=CHANCE.index) for name, own in findings.items() if all(own)}
        is_named = any(isinstance(claim, Ranking) and claim.unit == "states" for claim in found)
        leads = len(mildest) == len(by_name) > 1  # If no architecture has learned anything, that is the main finding.
        groups = grouped(mildest, mildest.get).items()
        chance = [AtChance(names, str(key), constant, limit, is_named or leads) for key, names in groups]
        found = [*chance, *found] if leads else [*found, *chance]
    if entries and (spacing := entries[0].point.rows[0].get("read_every")):
        found.append(Interpolated(spacing))
    return found


def standings(entries: Sequence[Entry]) -> list[Standing]:
    """What each architecture and solver puts forward, rounded and not, the lowest median first."""
    alike = grouped(entries, lambda entry: (entry.curve.architecture, entry.curve.made, not entry.point.bits)).values()
    return sorted(map(_standing, alike), key=lambda standing: _height(standing.entries[0]))


def _standing(alike: Sequence[Entry]) -> Standing:
    """The model of the lowest score, and of equals the smallest. A fit that was scored twice alike counts once."""
    fits = grouped(alike, lambda entry: (entry.point.fit or id(entry), entry.point.bits)).values()
    distinct = (max(same, key=lambda entry: (len(entry.point.rows), -(entry.point.se or 0.0))) for same in fits)
    entries = sorted(distinct, key=lambda entry: entry.point.parameters)
    tried, names = len(entries), labels([curve for curve, _ in entries])
    settings = names if len(set(names)) > 1 else []
    measure = yardstick([point for _, point in entries])
    if not measure or tried == 1:
        order = sorted(range(tried), key=lambda k: _height(entries[k]))
        return Standing([entries[k] for k in order], tried, None, [names[k] for k in order if settings])
    k = measure.scores.index(min(measure.scores))
    is_plain = measure.name == "error" and entries[k].point.is_certain  # No luck flatters the least of such errors.
    return Standing([entries[k]], tried, None if is_plain else f"least {measure.name} of {tried}", settings[k : k + 1])


def _height(entry: Entry) -> tuple[float, int]:
    return 0.0 if entry.point.at_floor else entry.point.error, entry.point.parameters


def _by_architecture(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    return grouped(entries, lambda entry: entry.curve.architecture)


def _by_states(entries: Sequence[Entry], constant: Constant | None) -> list[Claim]:
    """The comparison of the architectures that declare a state, if there are several."""
    declared = [entry for entry in entries if entry.point.states is not None]
    if len(_by_architecture(declared)) < 2 or all(entry.point.from_below for entry in declared):
        return []
    limit, within = _within_common_size(declared, "states")
    left_out = [name for name in _by_architecture(entries) if name not in _by_architecture(declared)]
    return [*_comparison(within, limit, "states", constant), *([Stateless(left_out)] if left_out else [])]


def _repeats(later: Sequence[Claim], earlier: Sequence[Claim]) -> bool:
    """Whether two comparisons find the same of the same two models."""
    a, b = later[0], earlier[0] if earlier else None
    if not (isinstance(a, Ranking) and isinstance(b, Ranking)):
        return False
    return (a.outcome, a.first.entries, a.second.entries) == (b.outcome, b.first.entries, b.second.entries)


def _within_common_size(entries: Sequence[Entry], unit: Unit) -> tuple[int, list[Entry]]:
    """The largest size that every architecture either tried or, being at the floor, has no use for; and what it admits.

    A width that was chosen as the largest within a limit has tried that limit, however far below it its size falls.
    """

    def tried(points: Sequence[Point]) -> int:
        return max(max(point.size(unit), point.allowance(unit) or 0) for point in points)

    ladders = [[point for _, point in own] for own in _by_architecture(entries).values()]
    unfinished = [tried(points) for points in ladders if not any(point.at_floor for point in points)]
    limit = min(unfinished, default=max(map(tried, ladders)))
    limit = max(limit, *(min(point.size(unit) for point in points) for points in ladders))
    return limit, [entry for entry in entries if entry.point.size(unit) <= limit]


def _tuned(standing: Standing, entries: Sequence[Entry]) -> Standing:
    """The standing with its `tunings`. Rates that were run as separate solvers are a search too."""
    if not standing.entries[0].curve.is_trained:
        return standing
    own = _by_architecture(entries)[standing.architecture]
    kin = [point for curve, point in own if curve.made == standing.made]
    shown = [row for _, point in standing.entries for row in point.rows]
    return standing._replace(tunings=tunings(shown, (row for point in kin for row in point.rows)))


def _comparison(entries: Sequence[Entry], limit: int, unit: Unit, constant: Constant | None) -> Iterator[Claim]:
    ranked = standings(entries)
    winner = next(filter(None, (_winner(standing, entries, constant) for standing in ranked)), None)
    first = winner or ranked[0]
    rivals = [standing for standing in ranked if standing.architecture != first.architecture]
    unbeaten = _unbeaten(first.entries[0], entries)
    second = next((rival for rival in rivals if rival.architecture in unbeaten and not winner), rivals[0])
    first, second = _tuned(first, entries), _tuned(second, entries)
    a, b = first.entries[0].point, second.entries[0].point
    if winner:
        yield Ranking("wins", limit, first, second, unit)
        if len(second.entries) == 1 and b.lower and b.lower > max(a.error, b.floor):
            yield CannotGoBelow(second.architecture, b.budget, b.lower, b.confidence)
    elif a.at_floor and b.at_floor:
        yield Ranking("floor", limit, first, second, unit)
    else:
        ties = a.is_certain and b.is_certain and a.error <= b.error <= TIE * a.error
        yield Ranking("tie" if ties else "undecided", limit, first, second, unit)


def _winner(standing: Standing, entries: Sequence[Entry], constant: Constant | None) -> Standing | None:
    """The standing's smallest model that beats the constant, and every model of every other architecture."""
    for k, entry in sorted(enumerate(standing.entries), key=lambda pair: pair[1].point.parameters):
        if (not constant or clears_chance(entry.point, constant)) and not _unbeaten(entry, entries):
            choice = standing.choice if len(standing.entries) == 1 else f"the smallest of {standing.tried} to win"
            return Standing([entry], standing.tried, choice, standing.settings[k : k + 1])
    return None


def _unbeaten(challenger: Entry, entries: Sequence[Entry]) -> set[str]:
    """The other architectures that have a model which the challenger is not shown to beat.

    The level is shared among the architectures, and then among all the challenger's kin that might have been lucky
    (Bonferroni). Having to beat many rivals makes a false win no likelier, so that needs no share.
    """
    rivals = _by_architecture(entries)
    level = LEVEL / len(rivals)
    kin = rivals.pop(challenger.curve.architecture)
    if not challenger.point.is_certain:
        level /= sum(not point.is_certain for _, point in kin)
    return {name for name, own in rivals.items() if not all(beats(challenger.point, p, level) for _, p in own)}


def _summary(entries: Sequence[Entry]) -> Iterator[Claim]:
    """One architecture: what each solver gave, then the bound and the law that go with the first."""
    ranked = standings(entries)
    yield from map(Reaches, ranked)
    (curve, point), *others = ranked[0].entries
    if not others and point.gap and point.lower:
        yield CannotGoBelow(curve.architecture, point.budget, point.lower, point.confidence)
    if all(other.curve is curve for other in others) and (rate := rate_of(curve)):
        yield FallsLike(curve, rate)
