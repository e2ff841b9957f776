"""How an optimiser is put to work: the runs that it takes, and the choice among them by validation."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seqtheory.core.problem import Details
from seqtheory.core.solver import Job, Solution
from seqtheory.numerics.arrays import Arrays
from seqtheory.training.task import Recipe

Run = Callable[[Recipe, Sequence[Job], Sequence[Arrays]], list[Solution]]
"""Trains jobs by a recipe, from the given weights or else from their own starts."""

RATES = (1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 3e-1)
"""The grid of a search. A factor of 3 is about the width of Adam's optimum."""

EXTENSIONS = 2  # A search goes on past its best rate, if that is the lowest or the highest tried, this many times.
SHORT = 10  # A warm-up, and each pilot run of a search, takes a tenth of the steps.
CLEAR_GAIN = 0.8
"""On a recording, finishing is kept only if it cuts the validation error to this share. It has been picked on the
same few rows, so a smaller gain is often luck."""

CURVE_POINTS = 300  # About what a plot resolves.


@dataclass(frozen=True)
class Plan:
    """`first` runs, and then any `finish` goes on from its weights.

    With `rates`, `first` is tried at each, or with `extends` also at their neighbours on the grid: in full, or with
    `pilots` for a tenth of its steps, and then in full at the best. If BFGS stalls, `rescue` runs from the start.
    """

    first: Recipe
    finish: Recipe | None = None
    rates: Sequence[float] = ()
    extends: bool = False
    pilots: bool = False
    gain: float = 1.0
    rescue: Recipe | None = None


def follow(plan: Plan, jobs: Sequence[Job], run: Run) -> Iterator[Solution]:
    """Each job's best solution, whose details say how it was found."""
    begun = _searched(plan, plan.first, jobs, run) if plan.rates else _plain(plan.first, jobs, run)
    for each in begun:
        solution = _finished(plan, plan.finish, each, run) if plan.finish else each
        yield replace(solution, details=solution.details | _settings(plan, each))


def _settings(plan: Plan, begun: Solution) -> Details:
    """What every job of the plan was given, however far it got. Only the rate may be a job's own."""
    first, last = plan.first, plan.finish or plan.first
    return {
        "optimizer": last.optimizer,
        "learning_rate": begun.details["learning_rate"],
        "weight_decay": last.weight_decay or None,
        "steps": first.steps + (last.steps if plan.finish else 0),
        "adam_steps": first.steps if plan.finish else None,
        "batch_size": None if last.kernel_norm else last.batch_size,
        "search": begun.details.get("search"),
    }


def _plain(recipe: Recipe, jobs: Sequence[Job], run: Run) -> list[Solution]:
    return [_described(each, recipe) for each in run(recipe, jobs, [])]


def _searched(plan: Plan, recipe: Recipe, jobs: Sequence[Job], run: Run) -> list[Solution]:
    trial = replace(recipe, steps=math.ceil(recipe.steps / SHORT)) if plan.pilots else recipe
    tried: list[dict[float, Solution]] = [{} for _ in jobs]
    wanted = {rate: list(range(len(jobs))) for rate in plan.rates}
    for _ in range(1 + (EXTENSIONS if plan.extends else 0)):
        for rate, members in wanted.items():
            solutions = _plain(replace(trial, learning_rate=rate), [jobs[member] for member in members], run)
            for member, solution in zip(members, solutions, strict=True):
                tried[member][rate] = solution
        wanted = {}
        for member, own in enumerate(tried):
            if plan.extends and (rate := _next_rate(own)):
                wanted.setdefault(rate, []).append(member)
    results = []
    for job, own in zip(jobs, tried, strict=True):
        rate = _best_rate(own)
        solution = _plain(replace(recipe, learning_rate=rate), [job], run)[0] if plan.pilots else own[rate]
        solution.details["search"] = ", ".join(f"{rate:g}" for rate in sorted(own))
        results.append(replace(solution, seconds=_seconds({solution, *own.values()})))
    return results


def _best_rate(tried: dict[float, Solution]) -> float:
    return min(sorted(tried), key=lambda rate: _score(tried[rate]))


def _next_rate(tried: dict[float, Solution]) -> float:
    """The untried neighbour of the best rate; 0 if it has none."""
    place = RATES.index(_best_rate(tried))
    return next((rate for rate in RATES[max(place - 1, 0) : place + 2] if rate not in tried), 0.0)


def _finished(plan: Plan, recipe: Recipe, begun: Solution, run: Run) -> Solution:
    runs, kept = [begun], begun
    if not begun.diverged:
        (ended,) = run(recipe, [begun.job], [begun.weights])
        runs.append(ended)
        kept = _joined(begun, ended, recipe, is_better=_score(ended) < plan.gain * _score(begun))
    if plan.rescue and (begun.diverged or runs[-1].details.get("stalled")):
        runs += _plain(plan.rescue, [begun.job], run)
        kept = min(kept, runs[-1], key=_score)
    return replace(kept, seconds=_seconds(runs))


def _joined(begun: Solution, ended: Solution, recipe: Recipe, is_better: bool) -> Solution:
    """Two runs in a row, as one."""
    before: Any = begun.details["steps_run"]
    details = begun.details | {"steps_run": before + ended.details["steps_run"]}
    if is_better:
        details["weights_from"] = recipe.optimizer
        details["best_step"] = before + ended.details["best_step"]
        details["validation_error"] = ended.details["validation_error"]
    curves = dict(begun.curves)
    for name, curve in ended.curves.items():
        earlier = curves.get(name, curve[:0])
        points = np.concatenate([earlier[earlier[:, 0] < before], curve + np.array([before, 0])])
        curves[name] = (
            points[np.unique(np.linspace(0, len(points) - 1, CURVE_POINTS).astype(int))] if len(points) else points
        )
    return replace(begun, weights=(ended if is_better else begun).weights, details=details, curves=curves)


def _described(solution: Solution, recipe: Recipe) -> Solution:
    solution.details.pop("stalled", None)
    solution.details.update(weights_from=recipe.optimizer, learning_rate=recipe.learning_rate)
    return solution


def _score(solution: Solution) -> float:
    error: Any = solution.details["validation_error"]
    return math.inf if solution.diverged else error


def _seconds(solutions: Any) -> float:
    return sum(solution.seconds or 0.0 for solution in solutions)
