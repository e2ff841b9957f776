"""Expand a request into ladders of keyed trials. Every refusal happens here, before any work."""

import itertools
import logging
import math
import numbers
import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from seqtheory.core.architecture import Budget
from seqtheory.core.errors import InputError, unknown
from seqtheory.core.problem import Effort, Problem
from seqtheory.core.solver import Runtime
from seqtheory.core.target import MAX_LAGS, Horizon
from seqtheory.engine import choose, registry
from seqtheory.engine.identity import Identities
from seqtheory.engine.ladder import Ladder, keyed
from seqtheory.engine.store import Store

MAX_TRIALS = 1_000_000  # A hundred times the largest sweep that was timed.
MAX_SEED = 2**32 - 1  # What every generator accepts.
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """A grid. `target`, `architecture`, `solver` and `norm` are each one choice or a list of them."""

    target: Any
    architecture: Any
    budget: Mapping[str, Any] = field(default_factory=dict)
    solver: Any = choose.AUTO
    norm: Any = None
    horizon: Horizon = None
    effort: Effort = "standard"
    seeds: int | Iterable[int] = 0


def plan(request: Request, runtime: Runtime, store: Store | None = None) -> list[Ladder]:
    """The ladders of a request, for the store that they will run into. Raises InputError if anything is wrong."""
    if request.effort not in typing.get_args(Effort):
        raise unknown("effort", request.effort, typing.get_args(Effort))
    horizon = request.horizon
    if horizon not in (None, "all"):
        (horizon,) = _integers("horizon", [horizon], 1, MAX_LAGS, " or 'all'")
    seeds = _integers("seeds", request.seeds, 0, MAX_SEED)
    targets = [registry.make("target", choice) for choice in _several("target", request.target)]
    architectures = [registry.make("architecture", choice) for choice in _several("architecture", request.architecture)]
    solvers = [choose.candidates("solver", choice) for choice in _several("solver", request.solver)]
    given = {axis: values for axis, values in request.budget.items() if values is not None}
    for axis in given.keys() - {axis for architecture in architectures for axis in architecture.axes}:
        if axis not in all_axes():
            raise unknown("budget axis", axis, all_axes())
        log.warning(
            f"budget.{axis} is not an axis of {', '.join(a.name for a in architectures)}, and is ignored there."
        )

    ladders, identities = [], Identities(store or Store())
    for target, choice in itertools.product(targets, _several("norm", request.norm)):
        norms = choose.candidates("norm", choice or target.default_norm)
        resolved = target.horizon(horizon, norms.family)
        for architecture in architectures:
            problem = Problem(target, architecture, norms.family, resolved, request.effort)
            budgets = _budgets(problem, given, len(seeds))
            for ladder in (_ladder(problem, budgets, each, norms, runtime) for each in solvers):
                is_random = ladder.solver and ladder.solver.is_random(problem)
                ladders.append(keyed(ladder, budgets, seeds if is_random else [None], identities))
    _require_distinct(ladders)
    return ladders


def all_axes() -> list[str]:
    """The budget axes of every registered architecture."""
    return sorted({axis for entry in registry.entries("architecture").values() for axis in entry.value.axes})


def _ladder(
    problem: Problem,
    budgets: list[Budget],
    solvers: choose.Candidates,
    norms: choose.Candidates,
    runtime: Runtime,
) -> Ladder:
    target, architecture = problem.target, problem.architecture
    solver = norm = None
    if target.domain not in architecture.domains:
        served = " and ".join(architecture.domains)
        declined: str | None = f"{architecture.name} serves {served} targets, and {target.name} is {target.domain}"
    else:
        norm, declined = norms.pick(problem)
        if norm:
            solver, declined = solvers.pick(problem)
            solver = solver and solver.under(runtime)
    ladder = Ladder(problem, solver.family if solver else solvers.family, solver, norm, declined)
    if solver:
        for budget in budgets:
            architecture.check(budget, target.signature)
            solver.check(problem, budget, runtime)
        ladder = replace(ladder, bounds=choose.bounds_for(problem))
    return ladder


def _require_distinct(ladders: Sequence[Ladder]) -> None:
    """Data are no part of a key, so solvers that differ in nothing else would share their rows."""
    first: dict[str, Ladder] = {}
    for ladder in ladders:
        if ladder.solver and first.setdefault(ladder.jobs[0].key, ladder).solver_data != ladder.solver_data:
            raise InputError(f"Two solvers called {ladder.solver.label} differ only in their data: name them apart.")


def _budgets(problem: Problem, given: Mapping[str, Any], repeats: int) -> list[Budget]:
    architecture = problem.architecture
    values = {
        axis: _integers(
            f"budget.{axis}",
            given[axis] if axis in given else architecture.ladder(axis, problem.target, problem.horizon),
            1,
            limit,
            f" for {architecture.name}",
        )
        for axis, (_, limit) in architecture.axes.items()
    }
    if (count := repeats * math.prod(map(len, values.values()))) > MAX_TRIALS:
        raise InputError(f"The budgets and seeds give {count:,} trials; the limit is {MAX_TRIALS:,}.")
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]


def _several(what: str, choice: Any) -> list[Any]:
    if isinstance(choice, list | tuple) and not choice:
        raise InputError(f"{what} is an empty list.")
    return list(choice) if isinstance(choice, list | tuple) else [choice]


def _integers(what: str, values: Any, low: int, high: int, remark: str = "") -> list[int]:
    many = isinstance(values, Iterable) and not isinstance(values, str)
    checked = set()
    for value in values if many else [values]:
        whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
        if not (whole and low <= value <= high):
            raise InputError(f"{what}={value}: expected a whole number from {low} to {high:,}{remark}.")
        checked.add(int(value))
        if len(checked) > MAX_TRIALS:
            raise InputError(f"{what} has more than {MAX_TRIALS:,} values.")
    if not checked:
        raise InputError(f"{what} is an empty list.")
    return sorted(checked)
