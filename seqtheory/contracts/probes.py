"""What the contracts run on: an instance of each class, and small problems that involve it."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from seqtheory.core.architecture import Architecture, Budget
from seqtheory.core.bound import Bound
from seqtheory.core.component import Component
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Method, Problem
from seqtheory.core.solver import Runtime
from seqtheory.core.target import KernelTarget
from seqtheory.engine import choose, registry
from seqtheory.engine.plan import Ladder, Request, plan

MAX_PROBLEMS = 4  # enough for each norm of a kernel; each costs up to a second
HORIZON = 64  # past the default delay of 32, and small enough for dense factorisations
STEPS = 10  # of training: the contracts test the plumbing, not convergence
TRAINED = "gradient"
SCALES = (1, 1 / 4, 4, 16)  # of the budget, in turn: a bound may need a short window, and a construction room
OFFER = "Give it a classmethod example() that returns keyword arguments of a small st.sweep in which it takes part."


class Unbuilt(NamedTuple):
    """A class of which the contracts have no instance."""

    kind: str
    name: str
    label: str
    reason: str


@cache
def instance(cls: type[Component]) -> Component | Unbuilt:
    """The class at its defaults or, if it needs arguments, as its example has it."""
    try:
        with suppress(InputError, TypeError):
            return cls()
        offered = cls.example().get(cls.kind)
        offered = offered and registry.make(cls.kind, offered)
        return offered if type(offered) is cls else cls()
    except Exception as error:
        return Unbuilt(cls.kind, cls.name, cls.name, f"{type(error).__name__}: {str(error).rstrip('.')}. {OFFER}")


def partners(kind: str, example: dict[str, Any]) -> list[Any]:
    """The example's component of a kind, or else all registered ones; kernel targets and linear models first."""
    if kind in example:
        return [registry.make(kind, example[kind])]
    found = [c for entry in registry.entries(kind).values() if isinstance(c := instance(entry.value), Component)]
    return sorted(found, key=lambda c: (not isinstance(c, KernelTarget), not c.name.startswith("linear")))


def norm_families() -> list[str]:
    """The names of the norms."""
    return sorted({norm.family for norm in partners("norm", {})})


def small_budget(architecture: Architecture, scale: float = 1) -> Budget:
    """The second rung of each axis's default ladder, scaled."""
    return {axis: min(math.ceil(scale * ladder[:2][-1]), limit) for axis, (ladder, limit) in architecture.axes.items()}


def probes(component: Component) -> list[Ladder]:
    """A few ladders that involve the component and differ in norm or partner. Training is the last resort."""
    example = {"solver": {"name": choose.AUTO, "steps": STEPS}} | component.example() | {component.kind: component}
    if component.kind == "solver" and "steps" in component.parameters():
        example["solver"] = dataclasses.replace(component, steps=STEPS)  # type: ignore[call-arg]
    solvers = choose.candidates("solver", example["solver"])
    found: dict[object, Ladder] = {}
    for scale in SCALES:
        for problem in _problems(example):
            if (isinstance(component, Method) and component.declines(problem)) or not (
                solver := solvers.pick(problem)[0]
            ):
                continue
            partner = problem.target if component.kind == "architecture" else problem.architecture
            key = TRAINED if solver.family == TRAINED else (problem.norm, partner.name)
            if key not in found and (ladder := _ladder(component, problem, example, scale)):
                found[key] = ladder
            if len(found.keys() - {TRAINED}) == MAX_PROBLEMS:
                break
        if found:
            return [ladder for key, ladder in found.items() if key != TRAINED] or [found[TRAINED]]
    raise AssertionError(f"there is no small problem on which it gives a result. {OFFER}")


def _problems(example: dict[str, Any]) -> Iterator[Problem]:
    """Every way to complete the example."""
    architectures = partners("architecture", example)
    norms = [choose.candidates("norm", example["norm"]).family] if "norm" in example else norm_families()
    for target in partners("target", example):
        lags = min(HORIZON, target.known_lags or HORIZON) if isinstance(target, KernelTarget) else None
        horizons = {}
        for norm in norms:
            with suppress(InputError):
                horizons[norm] = target.horizon(example.get("horizon", lags), norm)
        for architecture, (norm, horizon) in itertools.product(architectures, horizons.items()):
            if target.domain in architecture.domains:
                yield Problem(target, architecture, norm, horizon, example.get("effort", "standard"))


def _ladder(component: Component, problem: Problem, example: dict[str, Any], scale: float) -> Ladder | None:
    """Two budgets of the problem; None if they are refused, or if the component is a bound that says nothing there."""
    budget: dict[str, Any] = dict(small_budget(problem.architecture, scale))
    first = next(iter(budget))
    budget[first] = [max(budget[first] - 1, 1), budget[first]]
    budget |= {axis: example[axis] for axis in budget.keys() & example.keys()}
    choices = example["solver"], example.get("norm", problem.norm), problem.horizon, problem.effort
    try:
        (ladder,) = plan(Request(problem.target, problem.architecture, budget, *choices), Runtime())
    except InputError:
        return None
    if ladder.declined or not isinstance(component, Bound):
        return None if ladder.declined else ladder
    trivial = 0.0 if component.side == "lower" else math.inf
    claims = (component.evaluate(ladder.problem, job.budget) for job in ladder.jobs)
    if not any(claim and claim.value != trivial for claim in claims):
        return None
    # A model's error refutes a lower bound, but only a lower bound refutes an upper one.
    others = [bound for bound in ladder.bounds if (component.side, bound.side) == ("upper", "lower")]
    return dataclasses.replace(ladder, bounds=[component, *others])
