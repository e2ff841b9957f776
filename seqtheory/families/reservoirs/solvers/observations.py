"""How a state-affine system is learned from a filter: the runs that it takes, and the order of the fits."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seqtheory.core.errors import InputError
from seqtheory.core.problem import Effort
from seqtheory.core.target import Filter, KernelTarget
from seqtheory.families.reservoirs.architectures.state_affine import StateAffine
from seqtheory.families.reservoirs.numerics.basis import Basis, orthonormal
from seqtheory.families.reservoirs.numerics.bilinear import System
from seqtheory.families.reservoirs.numerics.refinement import LANES, SOLVED, Runs, cost, refined
from seqtheory.families.reservoirs.numerics.spectral import States, leading_states, realised, regressed
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.sequences.grids import outputs


class Work(NamedTuple):
    """The most training rows, and steps of L-BFGS in one fit."""

    rows: int
    iterations: int


WORK: dict[Effort, Work] = {"fast": Work(2**15, 20), "standard": Work(2**19, 60), "tight": Work(2**21, 240)}
ROWS_PER_COEFFICIENT = 512  # A few large errors dominate a free run, so it needs far more rows than a regression does.
TRIAL_ROWS_PER_COEFFICIENT = 64  # enough to tell the degrees apart
LAST_SHARE = 1 / 6  # of the iterations, for the fit on all rows, which starts close
FORGOTTEN, SHORTEST_MEMORY = 1e-5, 16  # of the outputs' deviation: below what a few states reach; and steps
FEWEST_ROWS = 2**14  # A small system is cheap, so it gets more rows than it needs.
VALIDATION_SHARE = 1 / 8  # of the training runs: two fits meet the same ones, so few tell them apart
LATE_EMPHASIS = 6.0  # A linear target errs most at the last step, so its last errors make 5/6 of the fitted square.
DATA_ENTRIES = 2**24  # of the training runs: 128 MB
ORDERS = (1, 2, 3, 5, 8, 12, 18, 28)  # Past the first few, each adds both odd and even terms.
START_SHARE = 1 / 3  # of the iterations: enough to tell the starts apart
USEFUL_GAIN = 0.03  # of the mean square: a higher degree that gains less ends the climb
BEHIND = 1.5  # times the best start's mean square: a basis that starts worse than this seldom catches up
SQUASHES = (0.0, 1.0, 2.0)  # for inputs without bounds, of which u = 1 is `SPREAD` deviations
SPREAD = 4.0  # One Gaussian input in 16,000 is further out.
BASIS_ROWS = 2**16  # The Gram matrix of a bounded basis is then right to about 1%.
TABLE_ROWS, TABLE_FUTURES = (2048, 8192), (2, 12)  # the fewest and the most: long runs get fewer rows, then futures
TABLE_ENTRIES = 2**23  # of its inputs, which take 64 MB
ROWS_PER_REGRESSOR = 12  # With fewer, a start is seldom stable.
LONGEST_PAST, LONGEST_WINDOW = 1024, 256  # Longer ones would leave too few futures.
HALF_LIVES = (1 / 32, 1 / 8, 1)  # of the window: each weighting of its steps gives a start


class Fit(NamedTuple):
    """A system in a basis, and its mean square on the validation runs."""

    system: System
    basis: Basis
    cost: float


def _best(fits: Iterable[Fit]) -> Fit:
    return min(fits, key=lambda fit: fit.cost)


def _memory(target: Filter, length: int) -> int:
    """After so many steps from rest, the outputs are what they are at the end of a run. Else the run's length."""
    x = target.law.draw(np.random.default_rng(3), (LANES, length, target.signature.inputs))
    y, steps = np.asarray(target.respond(x)[:, -SHORTEST_MEMORY:], float), SHORTEST_MEMORY
    while steps + SHORTEST_MEMORY <= length // 2:
        shorter = target.respond(x[:, -steps - SHORTEST_MEMORY :].copy())[:, steps:]
        if np.abs(shorter - y).mean() <= FORGOTTEN * np.abs(y - y.mean(axis=(0, 1))).mean():
            return steps
        steps += steps // 2
    return length


class Observations:
    """The runs of a target that all widths are learned from. Outputs are centred, and divided by one common scale."""

    def __init__(self, target: Filter, architecture: StateAffine, length: int, work: Work) -> None:
        self.target, self.length, self.work = target, length, work
        highest = architecture.order_for(target.signature.inputs)
        self.orders = [order for order in ORDERS if order < highest] + [highest]
        self.is_linear = isinstance(target, KernelTarget)
        self.memory = length if self.is_linear else _memory(target, length)
        self.scored = length - min(self.memory, length // 2)
        self.emphasis = np.ones(self.scored)
        if self.is_linear:
            self.emphasis[-math.ceil(self.scored / 8) :] = LATE_EMPHASIS
        self.training = self._runs_for(min(work.rows, DATA_ENTRIES // (2 * sum(target.signature.channels))))
        validation = self._runs_for(max(VALIDATION_SHARE * self.training * self.scored, FEWEST_ROWS))
        x, y = target.sample(np.random.default_rng(0), self.training + validation, length)
        y = np.asarray(y[:, -self.scored :], float)
        if not np.isfinite(y).all():
            raise InputError(f"The outputs of {target.label} are not finite.")
        self.mean = y.mean(axis=(0, 1))
        largest = float(np.abs(y - self.mean).max()) or 1.0
        self.scale = largest * float(((y - self.mean) / largest).std()) or 1.0
        self.x, self.y = np.asarray(x, float), (y - self.mean) / self.scale
        self._fits: dict[int, Fit] = {}

    def fit(self, width: int) -> Fit:
        """A system of at most this width. Where the runs hold its degree back, half the width may do better."""
        if width not in self._fits:
            best = self._learned(width)
            is_held_back = best.basis.order == self._affordable(len(best.system.rest))[-1] < self.orders[-1]
            self._fits[width] = _best([best, self.fit(width // 2)]) if is_held_back and width > 1 else best
        return self._fits[width]

    def _learned(self, width: int) -> Fit:
        """Each basis takes its best start, and those that keep up are refined."""
        starts = [_best(self._starts(basis, width)) for basis in self.bases]
        pairs, most = zip(starts, self.bases, strict=True), BEHIND * _best(starts).cost
        best = _best(self._climbed(start, basis) for start, basis in pairs if start.cost <= most)
        iterations = math.ceil(LAST_SHARE * self.work.iterations)
        return _best([self._refined(best.system, best.basis, iterations, ROWS_PER_COEFFICIENT), best])

    def weights(self, fit: Fit, width: int) -> Arrays:
        """In the architecture's terms, and the target's units."""
        system, basis = fit.system.with_states(width), fit.basis
        transitions = basis.unmixed(system.transitions)
        return {
            "P": transitions[..., :-1],
            "Q": transitions[..., -1],
            "centre": basis.centre,
            "gain": basis.gain,
            "squash": np.array([basis.squash]),
            "rest": system.rest,
            "C": self.scale * system.readout[:, :-1],
            "d": self.scale * system.readout[:, -1] + self.mean,
        }

    @cached_property
    def bases(self) -> list[Basis]:
        """The polynomials of the input; if it has no bounds, also those of its tanh."""
        law, inputs = self.target.law, self.target.signature.inputs
        runs = math.ceil(BASIS_ROWS / self.length)
        x = np.asarray(law.draw(np.random.default_rng(1), (runs, self.length, inputs)), float).reshape(-1, inputs)
        low, high = law.support
        if math.isfinite(high - low):
            centre, gain = np.full(inputs, (low + high) / 2), np.full(inputs, 2 / (high - low))
            return [orthonormal(x, centre, gain, 0.0, self.orders[-1])]
        squashes = SQUASHES[:1] if self.is_linear else SQUASHES
        largest = np.abs(x).max(axis=0)
        deviation = largest * (x / np.where(largest > 0, largest, 1.0)).std(axis=0)
        gain = 1 / (SPREAD * np.where(deviation > 0, deviation, 1.0))
        return [orthonormal(x, x.mean(axis=0), gain, squash, self.orders[-1]) for squash in squashes]

    @cached_property
    def table(self) -> "Table":
        """The outputs that follow each step of one long run, under a few futures."""
        target, rng, inputs = self.target, np.random.default_rng(2), self.target.signature.inputs
        past, steps = min(self.memory, LONGEST_PAST), min(self.memory, self.scored, LONGEST_WINDOW)
        cells = min(TABLE_ENTRIES // ((past + steps) * max(target.signature.channels)), self.work.rows)
        count = int(np.clip(cells // TABLE_FUTURES[1], *TABLE_ROWS))
        futures = target.law.draw(rng, (int(np.clip(cells // count, *TABLE_FUTURES)), steps, inputs))[:, 1:]
        x = target.law.draw(rng, (1, count + past - 1, inputs))[0]
        pasts = np.lib.stride_tricks.sliding_window_view(x, past, axis=0).mT
        rows, from_rest = (
            (outputs(target, each, futures, steps) - self.mean[:, None]) / self.scale
            for each in (pasts, np.zeros((1, 1, inputs)))
        )
        weightings = (0.5 ** (np.arange(steps) / max(share * steps, 1)) for share in HALF_LIVES)
        states = [leading_states((rows * w).reshape(count, -1), (from_rest * w).ravel()) for w in weightings]
        return Table(np.asarray(x[past - 1 :], float), rows[:, 0, :, 0], states)

    def _starts(self, basis: Basis, width: int) -> Iterator[Fit]:
        if isinstance(self.target, KernelTarget):
            x, basis = self.x[: self._runs_for(FEWEST_ROWS)].reshape(-1, self.x.shape[2]), basis.up_to(1)
            inputs = np.linalg.lstsq(basis.at(x), x)[0]
            systems = realised(self.target.taps(self.length) / self.scale, width, inputs, -self.mean / self.scale)
        else:
            basis = self._first_degree(basis, width)
            systems = (regressed(states, width, basis.at(self.table.x), self.table.y) for states in self.table.states)
        iterations = math.ceil(START_SHARE * self.work.iterations)
        return (self._refined(system, basis, iterations, 0) for system in systems)

    def _first_degree(self, basis: Basis, width: int) -> Basis:
        """The lowest degree at which a regression does about as well as at any. From too low a one, a fit stalls."""
        runs = self._runs(slice(self._runs_for(FEWEST_ROWS)))
        costs: dict[int, float] = {}
        for order in self._affordable(width):
            part = basis.up_to(order)
            if not costs or ROWS_PER_REGRESSOR * (width + 1) * len(part.kept) <= len(self.table.x):
                system = regressed(self.table.states[1], width, part.at(self.table.x), self.table.y)
                costs[order] = max(cost(system, part, runs), SOLVED)
        return basis.up_to(min(order for order in costs if (1 - USEFUL_GAIN) * costs[order] <= min(costs.values())))

    def _climbed(self, start: Fit, basis: Basis) -> Fit:
        """Refined at its own degree, and then at each higher one while that gains."""
        effort = self.work.iterations, TRIAL_ROWS_PER_COEFFICIENT
        best = _best([self._refined(start.system, start.basis, *effort), start])
        for order in self._affordable(len(start.system.rest)):
            if order > start.basis.order:
                higher = self._refined(best.system, basis.up_to(order), *effort)
                if not higher.cost < (1 - USEFUL_GAIN) * best.cost:
                    break
                best = higher
        return best

    def _affordable(self, width: int) -> list[int]:
        most = self.y[: self.training].size / (TRIAL_ROWS_PER_COEFFICIENT * width * (width + 1))
        return [order for order in self.orders if order == 1 or self.bases[0].count(order) <= most]

    def _refined(self, system: System, basis: Basis, iterations: int, rows_per_coefficient: int) -> Fit:
        """The first runs train, as far as they are needed, and the last ones validate."""
        system = system.with_terms(len(basis.kept))
        rows = max(FEWEST_ROWS, rows_per_coefficient * system.size / self.target.signature.outputs)
        used = min(self._runs_for(rows * self.emphasis.max()), self.training)  # An emphasis leaves few rows that count.
        system = refined(system, basis, self._runs(slice(used)), iterations)
        return Fit(system, basis, cost(system, basis, self._runs(slice(self.training, None))))

    def _runs(self, some: slice) -> Runs:
        return Runs(self.x[some], self.y[some], self.emphasis)

    def _runs_for(self, rows: float) -> int:
        return math.ceil(rows / self.scored)


class Table(NamedTuple):
    """The inputs and outputs of one run, and its states under each weighting of the window."""

    x: Array
    y: Array
    states: list[States]
