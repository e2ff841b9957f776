"""Reservoir computing: draw the dynamics, search their settings, and fit the readout by ridge regression."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, ClassVar, cast

import numpy as np
import pydantic

from seqtheory.core.architecture import Budget
from seqtheory.core.component import Natural, Positive
from seqtheory.core.errors import InputError, unknown
from seqtheory.core.model import Model
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.target import DataTarget, Filter
from seqtheory.families.reservoirs.architectures.reservoir import READOUT, Reservoir, Setting, Settings
from seqtheory.families.reservoirs.numerics.dynamics import Dynamics
from seqtheory.families.reservoirs.numerics.echo_state import EchoState, columns, examine
from seqtheory.families.reservoirs.solvers.examples import Examples, recorded, run_length, sampled
from seqtheory.families.reservoirs.solvers.readouts import Run, fit_readouts
from seqtheory.numerics.arrays import Arrays

SEARCH_SIZES = {"fast": (64, 2048), "standard": (160, 4096), "tight": (640, 16384)}
"""By effort: the most features, and training rows, that the search fits with. It makes dozens of fits."""

FEWEST_ROWS = 16384  # A small readout is cheap, so it gets more rows than it needs.
ROWS_PER_FEATURE = 16  # Least squares then exceeds the best mean square by about a sixteenth.
_READOUT_FIELDS = ("readout", "degree", "neurons_per_state")
_DYNAMICS, _HIDDEN, _INPUTS = range(3)


@dataclass(frozen=True)
class Ridge(Solver):
    """Fits a random reservoir's readout by ridge regression, in one pass and constant memory.

    It minimises the sum of squared errors plus `ridge` |C|^2, whatever the norm. Left at None, `ridge` and the
    architecture's settings are chosen on validation rows, `washout` follows from how fast the reservoir forgets, and
    `rows`, the number sampled from a filter, from the number of features.
    """

    priority: ClassVar[int] = 20
    revision: ClassVar[int] = 2

    ridge: Positive | None = None
    washout: Natural | None = None
    rows: Annotated[int, pydantic.Field(ge=16, le=2**26)] | None = None

    def declines(self, problem: Problem) -> str | None:
        if not isinstance(problem.architecture, Reservoir):
            return "needs a reservoir"
        if not isinstance(problem.target, Filter | DataTarget):
            return "needs a time-invariant filter or a recording"
        return None

    def is_random(self, problem: Problem) -> bool:
        return True

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        """Never the norm; the horizon only for sampled runs, and the effort only if there is a search."""
        read: dict[str, Any] = {"ridge": self.ridge, "washout": self.washout}
        if not isinstance(problem.target, DataTarget):
            read |= {"rows": self.rows, "length": run_length(problem.horizon)}
        if _needs_search(problem):
            read["search"] = [_search_width(problem, budget["width"]), SEARCH_SIZES[problem.effort][1]]
        return read

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        if self.washout is None:
            return
        if isinstance(problem.target, DataTarget):
            longest = max(batch.x.shape[1] for batch in self._examples(problem, 0, 0).train)
        else:
            longest = run_length(problem.horizon)
        if self.washout >= longest:
            raise InputError(f"solver.washout={self.washout} leaves no training rows: the longest run has {longest}.")

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        reservoir = cast(Reservoir, problem.architecture)
        for job in jobs:
            width, seed = job.budget["width"], job.seed or 0
            settings = self._settings(problem, _search_width(problem, width), seed)
            examples = self._examples(problem, reservoir.feature_count(width), seed)
            drawn = reservoir.draw(width, problem.target.signature.inputs, _stream(seed, _DYNAMICS))
            weights, dynamics = reservoir.untrained(drawn, settings, examples.scale)
            run, examples, echo = self._prepare(dynamics, weights, examples)
            try:
                (fit,) = fit_readouts(run, [_readout(reservoir, width, seed)], examples, self.ridge)
            except FloatingPointError:
                yield Solution(job, {}, {**settings}, diverged="the reservoir's states overflow on these inputs")
            else:
                trained = sum(fit.weights[name].size for name in READOUT)
                details = {**settings, "ridge": fit.ridge, "trained_parameters": trained, **columns(echo)}
                yield Solution(job, weights | fit.weights, details)

    def refit(
        self, problem: Problem, model: Model, readouts: Sequence[Mapping[str, Any]], seed: int = 0
    ) -> list[Model]:
        """Other readouts for a model's reservoir, such as {"readout": "polynomial"}, all fitted on one run of it."""
        reservoir, width = cast(Reservoir, model.architecture), model.budget["width"]
        for key in {key for readout in readouts for key in readout} - set(_READOUT_FIELDS):
            raise unknown("readout parameter", key, _READOUT_FIELDS)
        variants = [replace(reservoir, **readout) for readout in readouts]
        for variant in variants:
            variant.check(model.budget, model.signature)
        weights = {name: array for name, array in model.weights.items() if name not in (*READOUT, "A", "a")}
        examples = self._examples(problem, max(variant.feature_count(width) for variant in variants), seed)
        run, examples, _ = self._prepare(reservoir.dynamics(weights), weights, examples)
        fits = fit_readouts(run, [_readout(variant, width, seed) for variant in variants], examples, self.ridge)
        return [
            replace(problem.model(model.budget, weights | fit.weights), architecture=variant)
            for variant, fit in zip(variants, fits, strict=True)
        ]

    def _examples(self, problem: Problem, features: int, seed: int) -> Examples:
        target = problem.target
        if isinstance(target, DataTarget):
            return problem.shared("recorded examples", lambda: recorded(target))
        rows = self.rows or max(FEWEST_ROWS, ROWS_PER_FEATURE * features)
        return sampled(cast(Filter, target), problem.horizon, rows, _stream(seed, _INPUTS))

    def _prepare(self, dynamics: Dynamics, weights: Arrays, examples: Examples) -> tuple[Run, Examples, EchoState]:
        """Examine the reservoir, and drop its washout from the training runs: by default, at most a quarter of each."""
        echo = examine(dynamics, weights["rest"], examples.train[0].x[0], examples.support)
        train = []
        for batch in examples.train:
            length = batch.x.shape[1]
            washout = min(echo.washout or length, length // 4) if self.washout is None else self.washout
            train.append(batch._replace(start=max(batch.start, washout)))
        return Run(dynamics, weights["rest"], echo.washout), examples._replace(train=train), echo

    def _settings(self, problem: Problem, width: int, seed: int) -> Settings:
        free = cast(Reservoir, problem.architecture).settings()
        if not _needs_search(problem):
            return {key: setting.start for key, setting in free.items()}
        return problem.shared((self, width, seed), lambda: descend(free, self._scorer(problem, width, seed)))

    def _scorer(self, problem: Problem, width: int, seed: int) -> Callable[[Settings], tuple[bool, float]]:
        """Ranks settings by whether the reservoir was seen to forget, then by validation error."""
        reservoir = cast(Reservoir, problem.architecture)
        few = self._examples(problem, 0, seed).fewer(SEARCH_SIZES[problem.effort][1])
        drawn = reservoir.draw(width, problem.target.signature.inputs, _stream(seed, _DYNAMICS))
        readout = _readout(reservoir, width, seed)

        def score(settings: Settings) -> tuple[bool, float]:
            weights, dynamics = reservoir.untrained(drawn, settings, few.scale)
            run, examples, echo = self._prepare(dynamics, weights, few)
            try:
                (fit,) = fit_readouts(run, [readout], examples, refit=False)
            except FloatingPointError:
                return True, np.inf
            return echo.washout is None, fit.validation_rmse or 0.0

        return score


def descend(free: Mapping[str, Setting], score: Callable[[Settings], Any]) -> Settings:
    """Give one setting at a time its best value, until none changes."""
    value = cache(lambda point: score(dict(zip(free, point, strict=True))))
    point, before = tuple(setting.start for setting in free.values()), None
    while point != before:
        before = point
        for axis, setting in enumerate(free.values()):
            line = [(*point[:axis], other, *point[axis + 1 :]) for other in setting.values]
            point = min(point, *line, key=value)
    return dict(zip(free, point, strict=True))


def _needs_search(problem: Problem) -> bool:
    return any(len(setting.values) > 1 for setting in cast(Reservoir, problem.architecture).settings().values())


def _search_width(problem: Problem, width: int) -> int:
    """The largest width, up to the given one, whose readout is cheap enough to fit many times."""
    reservoir, (limit, _) = cast(Reservoir, problem.architecture), SEARCH_SIZES[problem.effort]
    return next((w for w in range(min(width, limit), 0, -1) if reservoir.feature_count(w) <= limit), 1)


def _stream(seed: int, purpose: int) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, 0x51D6E])  # The tag sets these apart from other streams of the seed.


def _readout(reservoir: Reservoir, width: int, seed: int) -> tuple[Reservoir, Arrays]:
    return reservoir, reservoir.draw_hidden(width, _stream(seed, _HIDDEN))
