"""Contracts that take a real sweep: small problems that involve a component are solved, stored and verified."""

import json
import tempfile
import typing
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from seqtheory.contracts import models
from seqtheory.contracts.probes import HORIZON, OFFER, longest, norm_families, probes
from seqtheory.contracts.targets import draw
from seqtheory.core.component import Component
from seqtheory.core.errors import InputError
from seqtheory.core.maps import Contract, require, require_close
from seqtheory.core.problem import Effort, Problem
from seqtheory.core.solver import Runtime, Solver
from seqtheory.engine import choose
from seqtheory.engine.plan import Ladder
from seqtheory.engine.results import Results
from seqtheory.engine.run import collect, run
from seqtheory.engine.store import Store
from seqtheory.engine.verify import verify
from seqtheory.numerics.threads import one_blas_pool

LADDER_TOLERANCE = 1e-4  # jobs that are solved together round differently, and an iteration amplifies that
UNMEASURED = f"no small problem gave a model with a finite error. {OFFER}"


def contracts(component: Component) -> Iterator[Contract]:
    """The contracts on sweeps that involve the component."""
    ladders = cache(lambda: probes(component))
    yield "bounds against constructions", lambda: _bracketed(ladders(), component)
    if isinstance(component, Solver):
        yield "independence of the ladder", lambda: _independent(ladders())
        if type(component).reads is not Solver.reads:  # which names all that a problem holds
            yield "what the solver reads", lambda: [_reads(ladder) for ladder in ladders()]


def _solved(ladders: list[Ladder], store: Store) -> Results:
    """The results, none of which is a failure."""
    results = run(ladders, store, Runtime())
    for record in results.failures:
        names, setting = record["labels"], f"in {record['norm']} at horizon {record['spec']['horizon']}"
        require(False, f"{names['architecture']} on {names['target']} {setting}: {record['reason']}")
    return results


def _bracketed(ladders: list[Ladder], component: Component) -> None:
    """No trial fails or beats a lower bound, every stored number can be recomputed, and the models keep their laws."""
    with tempfile.TemporaryDirectory() as folder:
        results = _solved(ladders, Store(folder))
        errors = [row["error"] for row in results.rows if row["status"] == "ok"]
        require(errors, f"a trial is {results.rows[0]['status']} ({results.rows[0]['reason']}), and {UNMEASURED}")
        require(any(errors) or component.kind != "norm", f"every error is 0. {OFFER}")
        for defect in verify(collect(ladders, Store(folder))):
            require(False, f"after saving and loading, {defect.message}")
        for ladder in ladders if component.kind in ("architecture", "solver") else ():
            if results.record(trial := ladder.jobs[-1].key)["status"] == "ok":
                model = replace(results.fitted(trial), units=None)
                x, _ = draw(ladder.problem.target, steps=longest(model.architecture))
                for _, contract in models.of_model(model, x):
                    contract()


def _independent(ladders: list[Ladder]) -> None:
    """The largest budget gets the same error alone as after the smaller ones."""
    measured = False
    for ladder in ladders:
        last = ladder.jobs[-1]
        together, alone = (
            _solved([replace(ladder, jobs=jobs, bounds=[])], Store()).record(last.key).get("measurement", {})
            for jobs in (ladder.jobs, [last])
        )
        fault = f"{dict(last.budget)} has the error {alone.get('error')} alone, {together.get('error')} in a ladder"
        require(bool(together) == bool(alone), fault)
        if alone:
            measured = True
            require(
                abs(together["error"] - alone["error"]) <= LADDER_TOLERANCE * alone["error"] + alone["floor"], fault
            )
    require(measured, UNMEASURED)


@one_blas_pool()
def _reads(ladder: Ladder) -> None:
    """Where `reads` is the same in another norm, effort or horizon, so are the weights: the store reuses them."""
    solver, job = typing.cast(Solver, ladder.solver), ladder.jobs[-1]

    def key(problem: Problem) -> str:
        return json.dumps(solver.reads(problem, job.budget), sort_keys=True, default=repr)

    (first,) = solver.solve(ladder.problem, [job], Runtime())
    for change, problem in _variations(ladder.problem, solver):
        with suppress(InputError):  # The solver may refuse the other problem.
            solver.check(problem, job.budget, Runtime())
            if key(problem) == key(ladder.problem):
                (second,) = solver.solve(problem, [job], Runtime())
                for name, weights in first.weights.items():
                    require_close(weights, second.weights[name], f"reads() is the same at {change}, but {name} differs")


def _variations(problem: Problem, solver: Solver) -> Iterator[tuple[str, Problem]]:
    """The problems that differ from this one in norm, effort or horizon alone, and that a sweep would run."""
    others = {"norm": norm_families(), "effort": typing.get_args(Effort), "horizon": [HORIZON // 2, "all"]}
    for field, values in others.items():
        for value in (value for value in values if value != getattr(problem, field)):
            other = replace(problem, **{field: value})
            with suppress(InputError):
                is_served = problem.target.horizon(other.horizon, other.norm) == other.horizon
                if is_served and choose.candidates("norm", other.norm).pick(other)[0] and not solver.declines(other):
                    yield f"{field}={value}", other
