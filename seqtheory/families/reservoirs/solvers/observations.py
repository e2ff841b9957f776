"""How a state-affine system is learned from a filter: the runs that it takes, and the order of the fits."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seqtheory.core.errors import InputError
from seqtheory.core.problem import Effort
from seqtheory.core.target import Filter, KernelTarget
from seqtheory.families.reservoirs.architectures.state_affine import StateAffine
from seqtheory.families.reservoirs.numerics.basis import Basis, orthonormal
from seqtheory.families.reservoirs.numerics.bilinear import Runs, System, refined
from seqtheory.families.reservoirs.numerics.spectral import States, leading_states, realised, regressed
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.blocks import slices
from seqtheory.sequences.grids import outputs


class Work(NamedTuple):
    """The most training rows, coefficients, and steps of Levenberg-Marquardt at each degree."""

    rows: int
    coefficients: int
    iterations: int


WORK: dict[Effort, Work] = {
    "fast": Work(2**14, 400, 8),
    "standard": Work(2**17, 900, 30),
    "tight": Work(2**19, 2000, 120),
}
ROWS_PER_COEFFICIENT = 384  # A few large errors dominate a free run, so it needs far more rows than a regression does.
CURVATURE_ROWS_PER_COEFFICIENT = 24  # The curvature only steers the steps.
FEWEST_ROWS = 2**14  # A small system is cheap, so it gets more rows than it needs.
LATE_EMPHASIS = 6.0  # A linear target errs most at the last step, so its last errors make 5/6 of the fitted square.
DATA_ENTRIES = 2**24  # of all runs: 128 MB
ORDERS = (1, 2, 3, 5, 8, 11, 16)  # Each adds at least an odd and an even term, once it is past the start's.
START_ORDER = 3  # A lower one misses what drives the faint states, and a higher one is seldom stable.
START_ITERATIONS = 6  # enough to tell the starts apart
USEFUL_GAIN = 0.01  # of the mean square: a higher degree that gains less ends the climb
BEHIND = 1.5  # times the best start's mean square: a basis that starts worse than this seldom catches up
SQUASHES = (0.0, 1.0, 2.0)  # for inputs without bounds, of which u = 1 is `SPREAD` deviations
SPREAD = 4.0  # One Gaussian input in 16,000 is further out.
BASIS_ROWS = 2**16  # The Gram matrix of a bounded basis is then right to about 1%.
TABLE_ROWS, TABLE_FUTURES = 2048, 12  # Some fifty rows to each coefficient of a start's regression.
TABLE_ENTRIES = 2**23  # of its inputs, which take 64 MB
LONGEST_PAST, LONGEST_WINDOW = 1024, 256  # Longer ones would leave too few futures.
HALF_LIVES = (1 / 64, 1 / 16, 1 / 2)  # of the window: each weighting of its steps gives a start


class Fit(NamedTuple):
    """A system in a basis up to a degree, and its mean square on the validation runs."""

    system: System
    basis: Basis
    order: int
    cost: float


def _best(fits: Iterable[Fit]) -> Fit:
    return min(fits, key=lambda fit: fit.cost)


class Observations:
    """The runs of a target that all widths are learned from. Outputs are centred, and divided by one common scale."""

    def __init__(self, target: Filter, architecture: StateAffine, length: int, work: Work) -> None:
        self.target, self.length, self.work = target, length, work
        self.order = architecture.order_for(target.signature.inputs)
        self.is_linear = isinstance(target, KernelTarget)
        self.scored = length - length // 2
        self.emphasis = np.ones(self.scored)
        if self.is_linear:
            self.emphasis[-math.ceil(self.scored / 8) :] = LATE_EMPHASIS
        rows = min(work.rows, DATA_ENTRIES // (4 * sum(target.signature.channels)))
        x, y = target.sample(np.random.default_rng(0), 2 * self._runs_for(rows), length)
        y = np.asarray(y[:, -self.scored :], float)
        if not np.isfinite(y).all():
            raise InputError(f"The outputs of {target.label} are not finite.")
        self.mean = y.mean(axis=(0, 1))
        largest = float(np.abs(y - self.mean).max()) or 1.0
        self.scale = largest * float(((y - self.mean) / largest).std()) or 1.0
        self.x, self.y = np.asarray(x, float), (y - self.mean) / self.scale
        self._fits: dict[int, Fit] = {}
        self._kept: dict[tuple[float, int], Array] = {}

    def fit(self, width: int) -> Fit:
        """A system of at most this width. Each basis takes its best start, and those that keep up are refined."""
        if width not in self._fits:
            orders = [order for order in ORDERS if order < self.order] + [self.order]
            highest_start = 1 if self.is_linear else START_ORDER
            first = max(order for order in self._affordable(orders, width) if order <= highest_start)
            starts = [_best(self._starts(basis, width, first)) for basis in self.bases]
            promising = [start for start in starts if start.cost <= BEHIND * _best(starts).cost]
            best = _best(self._climbed(start, orders[orders.index(first) + 1 :]) for start in promising)
            is_held_back = best.order == self._affordable(orders, len(best.system.rest))[-1] < self.order
            self._fits[width] = _best([best, self.fit(width // 2)]) if is_held_back and width > 1 else best
        return self._fits[width]

    def weights(self, fit: Fit, width: int) -> Arrays:
        """In the architecture's monomials, and the target's units."""
        system, basis = fit.system.with_states(width), fit.basis
        transitions = np.tensordot(basis.mixing[:, : len(system.transitions)], system.transitions, 1)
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
            return [
                orthonormal(x, np.full(inputs, (low + high) / 2), np.full(inputs, 2 / (high - low)), 0.0, self.order)
            ]
        squashes = SQUASHES[:1] if self.is_linear else SQUASHES
        largest = np.abs(x).max(axis=0)
        deviation = largest * (x / np.where(largest > 0, largest, 1.0)).std(axis=0)
        gain = 1 / (SPREAD * np.where(deviation > 0, deviation, 1.0))
        return [orthonormal(x, x.mean(axis=0), gain, squash, self.order) for squash in squashes]

    @cached_property
    def table(self) -> "Table":
        """The outputs that follow each step of one long run, under a few futures."""
        target, rng, inputs = self.target, np.random.default_rng(2), self.target.signature.inputs
        past, steps = min(self.length, LONGEST_PAST), min(self.scored, LONGEST_WINDOW)
        count = TABLE_ENTRIES // (TABLE_ROWS * (past + steps) * max(target.signature.channels))
        futures = target.law.draw(rng, (min(max(count, 2), TABLE_FUTURES), steps, inputs))[:, 1:]
        x = target.law.draw(rng, (1, TABLE_ROWS + past - 1, inputs))[0]
        pasts = np.lib.stride_tricks.sliding_window_view(x, past, axis=0).mT
        rows, from_rest = (
            (outputs(target, each, futures, steps) - self.mean[:, None]) / self.scale
            for each in (pasts, np.zeros((1, 1, inputs)))
        )
        weightings = (0.5 ** (np.arange(steps) / max(share * steps, 1)) for share in HALF_LIVES)
        states = [leading_states((rows * w).reshape(TABLE_ROWS, -1), (from_rest * w).ravel()) for w in weightings]
        return Table(np.asarray(x[past - 1 :], float), rows[:, 0, :, 0], states)

    def _affordable(self, orders: Sequence[int], width: int) -> list[int]:
        most = self.work.coefficients / (width * (width + 1))
        return [order for order in orders if order == 1 or self.bases[0].count(order) <= most]

    def _starts(self, basis: Basis, width: int, order: int) -> Iterator[Fit]:
        if isinstance(self.target, KernelTarget):
            x = self.x[: self._runs_for(FEWEST_ROWS)].reshape(-1, self.x.shape[2])
            inputs = np.linalg.lstsq(basis.at(x, order), x)[0]
            systems = realised(self.target.taps(self.length) / self.scale, width, inputs, -self.mean / self.scale)
        else:
            terms = basis.at(self.table.x, order)
            systems = (regressed(states, width, terms, self.table.y) for states in self.table.states)
        iterations = min(START_ITERATIONS, self.work.iterations // 2)
        return (self._refined(system, basis, order, iterations, FEWEST_ROWS) for system in systems)

    def _climbed(self, start: Fit, orders: Sequence[int]) -> Fit:
        """Refined at its own degree, and then at each of these while that gains."""
        best = _best([self._refined(start.system, start.basis, start.order, self.work.iterations), start])
        for order in self._affordable(orders, len(start.system.rest)):
            higher = self._refined(best.system, best.basis, order, self.work.iterations)
            if not higher.cost < (1 - USEFUL_GAIN) * best.cost:
                break
            best = higher
        return best

    def _refined(self, system: System, basis: Basis, order: int, iterations: int, rows: int | None = None) -> Fit:
        """The first half of the runs train, as far as they are needed, and the second half validate."""
        system = system.with_terms(basis.count(order))
        per_output, half = system.size / self.target.signature.outputs, len(self.x) // 2
        rows = rows or (self.work.rows if self.is_linear else None)  # Its emphasis leaves few rows that count.
        used = slice(min(self._runs_for(rows or max(FEWEST_ROWS, ROWS_PER_COEFFICIENT * per_output)), half))
        terms = self._terms(basis, order)
        curvature_runs = math.ceil(max(FEWEST_ROWS / 8, CURVATURE_ROWS_PER_COEFFICIENT * per_output) / self.scored)
        system = refined(system, Runs(terms[used], self.y[used], self.emphasis), iterations, curvature_runs)
        return Fit(system, basis, order, system.cost(Runs(terms[half:], self.y[half:], self.emphasis)))

    def _terms(self, basis: Basis, order: int) -> Array:
        """The basis on all runs. The last one is kept, since the next fit often asks for it again."""
        if (key := (basis.squash, order)) not in self._kept:
            self._kept = {key: np.concatenate([basis.at(self.x[some], order) for some in slices(len(self.x), 64)])}
        return self._kept[key]

    def _runs_for(self, rows: float) -> int:
        return math.ceil(rows / self.scored)


class Table(NamedTuple):
    """The inputs and outputs of one run, and its states under each weighting of the window."""

    x: Array
    y: Array
    states: list[States]
