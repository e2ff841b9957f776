"""Which models enter the contest. Ladders are climbed only while the held-out error keeps falling."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from seqtheory.advice.contest import Candidate, Contest, best, simplest
from seqtheory.advice.diagnosis import Diagnosis
from seqtheory.advice.limits import DECISIVE_SHARE
from seqtheory.core.architecture import Architecture
from seqtheory.engine import registry
from seqtheory.families.linear_cnn.architectures import LinearCNN
from seqtheory.families.linear_rnn.architectures.dense import LinearRNN
from seqtheory.families.recordings.architectures import ShiftedLinearRNN, StateSpaceNetwork
from seqtheory.families.recordings.solvers import MOST_WEIGHTS, start_count, weight_count, work
from seqtheory.families.reservoirs.architectures.esn import ESN
from seqtheory.numerics.tensor_train import depth_for

LINEAR_WIDTHS = ([1, 2, 3, 4], [5, 6, 8], [10, 12], [16], [24])
CNN_WIDTHS = ([1, 2, 3], [4, 6], [8])
RESERVOIR_WIDTHS = ([25, 50], [100], [200], [400])
NETWORK_WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16)
NEURONS = (4, 8, 16, 32)
TRAINED = {"gru": ([8], [16], [32]), "lstm": ([8], [16], [32]), "tcn": ([8], [16])}

WORTH = 0.9
"""A larger network earns a still larger one a trial if it cuts the error to this share."""

SHORT_RECORD = 2500
"""Below this many rows one network is a lottery, and only committees enter."""

REPEATS = 2
COMMITTEE = {"fast": 4, "standard": 6, "tight": 16}
NETWORK_WORK = {"fast": 1e9, "standard": 4e9, "tight": 1e11}
"""What all networks together may cost, as `work` counts it. No clock is read, so the advice is reproducible."""


def linear_models(contest: Contest, diagnosis: Diagnosis) -> list[Candidate]:
    """Linear RNNs, plain and shifted by the measured delays, and CNNs deep enough to see the kernel."""
    delayed = [ShiftedLinearRNN(diagnosis.delays)] if max(diagnosis.delays) > 1 else []
    found: list[Candidate] = []
    for architecture in (*delayed, ShiftedLinearRNN(), LinearRNN()):
        found += _climb(contest, architecture, LINEAR_WIDTHS, diagnosis.hankel.rank, rivals=found)
    depths = sorted({depth_for(diagnosis.delay + diagnosis.length), depth_for(len(diagnosis.kernel))})
    return found + _climb(contest, LinearCNN(), CNN_WIDTHS, diagnosis.train_rank, depth=depths)


def nonlinear_models(contest: Contest, diagnosis: Diagnosis, linear: Sequence[Candidate]) -> list[Candidate]:
    """A small reservoir and a small network; larger ones if these or the diagnosis show a nonlinearity."""
    networks = _Networks(contest, diagnosis, linear)
    found = contest.enter(ESN(), width=RESERVOIR_WIDTHS[0]) + networks.enter(networks.first)
    if diagnosis.shares["nonlinearity"] < DECISIVE_SHARE / 2 and not (found and best(found).beats(best(linear))):
        return found
    found += _climb(contest, ESN(), RESERVOIR_WIDTHS[1:], 200) + networks.search()
    for name, widths in TRAINED.items() if contest.effort == "tight" else ():
        found += _climb(contest, registry.make("architecture", name), widths, 0)
    return _confirmed(contest, list(dict.fromkeys(found)), linear)


def _confirmed(contest: Contest, found: list[Candidate], linear: Sequence[Candidate]) -> list[Candidate]:
    """The candidates, after a lone network that would win has been fitted a second time."""
    repeated: list[Candidate] = []
    while len(repeated) < REPEATS and (winner := simplest([*linear, *found])) not in repeated:
        if winner.budget.get("members") != 1:
            break
        repeated.append(contest.repeated(winner))
        found[found.index(winner)] = repeated[-1]
    return found


def _climb(
    contest: Contest,
    architecture: Architecture,
    steps: Sequence[list[int]],
    at_least: int,
    rivals: Sequence[Candidate] = (),
    **others: Any,
) -> list[Candidate]:
    """Enter the widths step by step, to `at_least` and then for as long as the latest step's widest are needed.

    A family that has reached the width of the simplest of its `rivals`, and is not ahead of it, stops too.
    """
    found: list[Candidate] = []
    for widths in steps:
        if weight_count({"width": widths[-1]}, contest.recording.signature) > MOST_WEIGHTS and steps is LINEAR_WIDTHS:
            break
        found += contest.enter(architecture, width=widths, **others)
        if found and rivals and widths[-1] >= simplest(rivals).budget["width"] and not best(found).beats(best(rivals)):
            break
        if not found or (widths[-1] >= at_least and simplest(found).budget["width"] < widths[-2:][0]):
            break
    return found


Shape = tuple[int, int, int]
"""A network's width, neurons and members."""


def _larger(shape: Shape) -> list[Shape]:
    """The next two widths, since one more state often shows nothing; more neurons; and a committee."""
    width, neurons, members = shape
    return [
        *[(more, neurons, members) for more in NETWORK_WIDTHS if more > width][:2],
        *[(width, more, members) for more in NEURONS if more > neurons][:1],
        (width, neurons, max(members, COMMITTEE["fast"])),
    ]


class _Networks:
    """A search over the shapes of state-space networks, one axis at a time, within a fixed amount of work."""

    def __init__(self, contest: Contest, diagnosis: Diagnosis, linear: Sequence[Candidate]) -> None:
        self.contest, self.allowance = contest, NETWORK_WORK[contest.effort]
        delays = tuple(max(delay - 1, 0) for delay in diagnosis.delays)
        trusted = diagnosis.well_excited and not contest.recording.is_forecast
        self.architecture = StateSpaceNetwork(delays) if trusted and any(delays) else StateSpaceNetwork()
        shifted = [c for c in linear if isinstance(c.architecture, ShiftedLinearRNN)]
        order = simplest(shifted).budget["width"] if shifted else 2
        width = max(width for width in NETWORK_WIDTHS if width <= max(min(order, 4), 2))
        self.first: Shape = width, NEURONS[1], COMMITTEE[contest.effort] if diagnosis.rows < SHORT_RECORD else 1
        self.tried: dict[Shape, Candidate] = {}
        self.seen: set[Shape] = set()

    def cost(self, shape: Shape) -> float:
        """The work of all starts on all folds; infinite past the solver's limit."""
        budget, effort = dict(zip(self.architecture.axes, shape, strict=True)), self.contest.effort
        if weight_count(budget, self.contest.recording.signature) > MOST_WEIGHTS:
            return math.inf
        return sum(start_count(budget, fold, effort) * work(budget, fold, effort) for fold in self.contest.folds)

    def enter(self, shape: Shape) -> list[Candidate]:
        """Enter a shape, unless it costs more than the work that is left. The first may."""
        if shape not in self.seen and self.cost(shape) < (self.allowance if self.seen else math.inf):
            self.allowance -= self.cost(shape)
            budget = dict(zip(self.architecture.axes, shape, strict=True))
            self.tried.update(zip([shape], self.contest.enter(self.architecture, **budget), strict=False))
        self.seen.add(shape)
        return [self.tried[shape]] if shape in self.tried else []

    def search(self) -> list[Candidate]:
        """Larger shapes, the cheapest first, from each that pays for itself; then smaller, while they do no harm."""
        if not self.tried:
            return []
        leader = self.first
        while untried := [shape for shape in _larger(leader) if shape not in self.seen]:
            shape, before = min(untried, key=self.cost), self.tried[leader]
            if any(new.beats(before) and new.error < WORTH * before.error for new in self.enter(shape)):
                leader = shape
        self._shrink(0, NETWORK_WIDTHS)
        self._shrink(1, NEURONS)
        return list(self.tried.values())

    def _moved(self, axis: int, value: int) -> Shape:
        shape = list(simplest(list(self.tried.values())).budget.values())
        shape[axis] = value
        return shape[0], shape[1], shape[2]

    def _shrink(self, axis: int, ladder: Sequence[int]) -> None:
        for smaller, value in reversed(list(pairwise(ladder))):
            if self._moved(axis, value) == tuple(simplest(list(self.tried.values())).budget.values()):
                self.enter(self._moved(axis, smaller))
