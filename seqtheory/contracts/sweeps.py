"""Contracts that take a real sweep: small problems that involve a component are solved, stored and verified."""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from functools import cache
from typing import Any

from seqtheory.contracts import models
from seqtheory.contracts.maps import TOLERANCE, require
from seqtheory.contracts.targets import Contract, draw
from seqtheory.core.architecture import Architecture, Budget
from seqtheory.core.bound import Bound
from seqtheory.core.component import Component
from seqtheory.core.errors import InputError
from seqtheory.core.solver import Runtime
from seqtheory.core.target import KernelTarget, Target
from seqtheory.engine import choose, registry
from seqtheory.engine.plan import Ladder, Request, plan
from seqtheory.engine.run import collect, run
from seqtheory.engine.store import Store
from seqtheory.engine.verify import verify

MAX_PROBLEMS = 4
HORIZON = 64
QUICK_SOLVER = {"name": choose.AUTO, "steps": 10}


def defaults(kind: str) -> list[Any]:
    """The registered components of a kind that need no arguments; kernel targets and linear models first."""
    found = []
    for name in registry.entries(kind):
        try:
            found.append(registry.make(kind, name))
        except InputError:
            continue
    return sorted(found, key=lambda c: (not isinstance(c, KernelTarget), not c.name.startswith("linear")))


def small_budget(architecture: Architecture, step: int = 1) -> Budget:
    """A low rung of each axis's default ladder."""
    return {axis: ladder[min(step, len(ladder) - 1)] for axis, (ladder, _) in architecture.axes.items()}


def probes(component: Component) -> list[Ladder]:
    """A few ladders that involve the component and differ in norm or architecture. Training is the last resort."""
    trained: list[Ladder] = []
    found: dict[tuple[str, str], Ladder] = {}
    for ladder in _candidates(component):
        if ladder.family == "gradient":
            trained = trained or [ladder]
        else:
            partner = ladder.problem.target if component.kind == "architecture" else ladder.problem.architecture
            found.setdefault((ladder.problem.norm, partner.name), ladder)
        if len(found) == MAX_PROBLEMS:
            break
    return list(found.values()) or trained


def _candidates(component: Component) -> Iterator[Ladder]:
    targets = [component] if isinstance(component, Target) else defaults("target")
    architectures = [component] if isinstance(component, Architecture) else defaults("architecture")
    norms = [component] if component.kind == "norm" else sorted({norm.family for norm in defaults("norm")})
    solver = component if component.kind == "solver" else QUICK_SOLVER
    if "steps" in choose.parameter_names([type(component)]) and component.kind == "solver":
        solver = dataclasses.replace(component, steps=QUICK_SOLVER["steps"])  # type: ignore[call-arg]
    for target, architecture, norm in itertools.product(targets, architectures, norms):
        if target.domain not in architecture.domains:
            continue
        budget: dict[str, Any] = dict(small_budget(architecture))
        first = next(iter(budget))
        budget[first] = [small_budget(architecture, 0)[first], budget[first]]
        horizon = min(HORIZON, target.known_lags or HORIZON) if isinstance(target, KernelTarget) else None
        try:
            (ladder,) = plan(Request(target, architecture, budget, solver, norm, horizon), Runtime())
        except InputError:
            continue
        if isinstance(component, Bound):
            ladder = dataclasses.replace(ladder, bounds=[] if component.declines(ladder.problem) else [component])
        if not ladder.declined and (ladder.bounds or not isinstance(component, Bound)):
            yield ladder


def contracts(component: Component) -> Iterator[Contract]:
    """The contracts on sweeps that involve the component."""
    ladders = cache(lambda: probes(component))
    yield "bounds against constructions", lambda: _bracketed(ladders(), component)
    if component.kind == "solver":
        yield "independence of the ladder", lambda: _independent(ladders())


def _bracketed(ladders: list[Ladder], component: Component) -> None:
    """No trial fails or beats a lower bound, every stored number can be recomputed, and the models keep their laws."""
    with tempfile.TemporaryDirectory() as folder:
        results = run(ladders, Store(folder), Runtime())
        for record in results.failures:
            names = record["labels"]
            require(False, f"{names['architecture']} on {names['target']} in {record['norm']}: {record['reason']}")
        for defect in verify(collect(ladders, Store(folder))):
            require(False, f"after saving and loading, {defect.message}")
        for ladder in ladders if component.kind in ("architecture", "solver") else ():
            if results.record(trial := ladder.jobs[-1].key)["status"] == "ok":
                model = dataclasses.replace(results.fitted(trial), units=None)
                for _, contract in models.of_model(model, draw(ladder.problem.target)[0], exact_budget=False):
                    contract()


def _independent(ladders: list[Ladder]) -> None:
    for ladder in ladders:
        last = ladder.jobs[-1]
        together, alone = (
            run([dataclasses.replace(ladder, jobs=jobs)], Store(), Runtime()).record(last.key).get("measurement")
            for jobs in (ladder.jobs, [last])
        )
        if together and alone:
            same = abs(together["error"] - alone["error"]) <= 1e3 * TOLERANCE * alone["error"] + alone["floor"]
            require(same, f"{dict(last.budget)} has the error {alone['error']} alone, {together['error']} in a ladder")
