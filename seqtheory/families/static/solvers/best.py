"""The default solver for static functions: a contest among the registered constructions."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError
from seqtheory.core.function import Function
from seqtheory.core.norm import Measurement, Norm
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.engine import choose, registry
from seqtheory.families.static.norms.lebesgue import FunctionNorm, static_error
from seqtheory.families.static.solvers.construction import Construction, hidden_units
from seqtheory.families.static.solvers.knots import Piecewise
from seqtheory.families.static.solvers.sampling import RandomFeatures, SampledUnits
from seqtheory.families.static.solvers.series import SeriesFit

log = logging.getLogger(__name__)

_running: ContextVar[frozenset[str]] = ContextVar("running", default=frozenset())
"""The contestants whose code is running. A contest that one of them starts leaves them out, and so ends."""


class _Contestant(NamedTuple):
    solver: Solver
    is_random: bool


class _Entry(NamedTuple):
    solution: Solution
    measurement: Measurement
    parameters: int


@dataclass(frozen=True)
class BestConstruction(Solver):
    """Builds each static construction that fits the budget, plugins' too, and keeps the one of least error.

    Which is best depends on the budget. Where errors are sampled, it chooses on other points than the norm's.
    """

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 35
    revision: ClassVar[int] = 2

    def declines(self, problem: Problem) -> str | None:
        if not isinstance(problem.target, Function):
            return "needs a static function"
        if all(isinstance(solver, SeriesFit) for solver, _ in _contestants(problem)):
            return "needs an architecture that has a construction for this target, other than the fit of a series"
        return None

    def is_random(self, problem: Problem) -> bool:
        return any(contestant.is_random for contestant in _contestants(problem))

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        listed: list[Any] = []
        for solver, _ in _contestants(problem):
            listed.append(solver)
            with _consulting(solver, []):
                listed.append(solver.reads(problem, budget))
        return {**self.identity(), "norm": _norm(problem), "contestants": listed}

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        faults: list[str] = []
        for solver, _ in _contestants(problem):
            with _consulting(solver, faults):
                solver.check(problem, _affordable(solver, problem, budget), runtime)
                return
        raise InputError(f"No construction fits the budget {dict(budget)}. {' '.join(faults)}")

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        """The least error wins, then the fewest parameters, then the priority. Errors below rounding count as equal."""
        for job in jobs:
            entries, faults = [], list[str]()
            for solver, is_random in _contestants(problem):
                with _consulting(solver, faults):
                    entries += _entries(solver, problem, job if is_random else job._replace(seed=None), runtime)
            if not entries:
                raise RuntimeError(f"no construction gave a model. {' '.join(faults)}")
            floor = min(entry.measurement.floor for entry in entries)
            best = min(entries, key=lambda entry: (max(entry.measurement.error, floor), entry.parameters)).solution
            details = best.details | ({"passed_over": " ".join(faults)} if faults else {})
            yield replace(best, job=job, details=details, seconds=None)
            for fault in faults:
                log.warning(f"The contest at {dict(job.budget)} passed over {fault}")


@contextmanager
def _consulting(solver: Solver | type[Solver], faults: list[str]) -> Iterator[None]:
    """Run a contestant's code. If it raises, the fault is noted and the contest goes on."""
    token = _running.set(_running.get() | {solver.name})
    try:
        yield
    except Exception as error:
        faults.append(f"{solver.name}: {type(error).__name__}: {str(error).removesuffix('.')}.")
    finally:
        _running.reset(token)


def _contestants(problem: Problem) -> list[_Contestant]:
    """The constructions that apply, by priority and at their default parameters, but for those known to lose."""

    def find() -> list[_Contestant]:
        apt, faults = list[_Contestant](), list[str]()
        for cls in choose.families("solver")["construct"]:
            if cls is not BestConstruction and cls.name not in _running.get():
                with _consulting(cls, faults):
                    if (solver := registry.make("solver", cls.name)).declines(problem) is None:
                        apt.append(_Contestant(solver, solver.is_random(problem)))
        for fault in faults:
            log.warning(f"The contest on {problem.target.label} leaves out {fault}")
        fits: list[type] = [type(solver) for solver, _ in apt if isinstance(solver, SeriesFit)]
        losers = fits[1:]  # The first is the fit for this norm.
        if any(isinstance(solver, Piecewise) for solver, _ in apt):
            losers += [RandomFeatures, SampledUnits]  # Placed knots beat drawn ones, and need no seed.
        return [contestant for contestant in apt if type(contestant.solver) not in losers]

    return problem.shared(("static contestants", _running.get()), find)


def _entries(solver: Solver, problem: Problem, job: Job, runtime: Runtime) -> list[_Entry]:
    """The contestant's model with its error, or nothing if it refuses the budget."""
    budget = _affordable(solver, problem, job.budget)
    try:
        solver.check(problem, budget, runtime)
    except InputError:
        return []
    (solution,) = solver.solve(problem, [Job(budget, job.seed, f"{job.key}-{solver.name}")], runtime)
    if solution.diverged or not all(np.isfinite(array).all() for array in solution.weights.values()):
        raise ArithmeticError(solution.diverged or "its weights are not finite")
    used = problem.architecture.declared(budget, solution.weights)
    if any(size > budget[axis] for axis, size in used.items()):
        raise ValueError(f"its model of {dict(used)} is over the budget")
    model, norm = problem.model(budget, solution.weights), _norm(problem)
    is_ours = isinstance(norm, FunctionNorm)
    measurement = static_error(problem, model, np.random.default_rng(1)) if is_ours else norm.measure(problem, model)
    if not math.isfinite(measurement.error):
        raise ArithmeticError("its error is not finite")
    details = hidden_units(problem, solution.weights) | solution.details | {"construction": solver.name}
    return [_Entry(replace(solution, details=details), measurement, problem.architecture.count(budget, model.weights))]


def _affordable(solver: Solver, problem: Problem, budget: Budget) -> Budget:
    return solver.affordable(problem, budget) if isinstance(solver, Construction) else budget


def _norm(problem: Problem) -> Norm:
    return choose.candidates("norm", problem.norm).pick(problem)[0]
