"""A ladder: the trials that share a problem and a solver, with the keys of their records and of their fits."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from seqtheory.core.architecture import Budget
from seqtheory.core.bound import Bound
from seqtheory.core.component import Component, digest, encode
from seqtheory.core.norm import Norm
from seqtheory.core.problem import Problem
from seqtheory.core.rounding import BITS
from seqtheory.core.solver import Job, Solver
from seqtheory.core.target import Horizon
from seqtheory.engine.fingerprint import Data
from seqtheory.engine.identity import Identities, fingerprint_of
from seqtheory.engine.store import Record
from seqtheory.engine.widest import Limits

ROUNDING_REVISION = 1  # Raise it when the choice of a grid changes.


@dataclass(frozen=True, eq=False)
class Ladder:
    """If `declined` gives a reason, the solver or the norm may be None."""

    problem: Problem
    family: str
    solver: Solver | None
    norm: Norm | None
    declined: str | None
    bounds: Sequence[Bound] = ()
    jobs: Sequence[Job] = ()

    bits: int | None = None
    rounded: Problem | None = None
    """With `bits`, the problem in which the fits are scored. Solvers see only the plain one."""

    specs: Mapping[str, Record] = field(default_factory=dict)
    """By kind, what stands for each component in the keys."""

    fits: Mapping[str, str] = field(default_factory=dict)
    """By a trial's key, that of its fit."""

    limits: Mapping[str, Limits] = field(default_factory=dict)
    """By a trial's key, the sizes that chose its width, if any did. They are no part of the key."""

    solvers: Sequence[Component] = ()
    """The solver, and the components whose work it uses."""

    solver_data: Data = field(default_factory=dict)
    """The data that those reached when the ladder was planned, if they are a plugin's: see `Fingerprint`."""

    unseen: Collection[str] = ()
    """The trials at whose budget and length the store has not seen the target and architecture behave as now."""

    is_erratic: bool = False
    """Whether one of them cannot be probed, or answers differently each time. Then nothing is reused."""

    @property
    def components(self) -> list[Component]:
        """The target, the architecture, and the solver and norm where there are any."""
        return [part for part in (self.problem.target, self.problem.architecture, self.solver, self.norm) if part]

    @property
    def scored(self) -> Problem:
        """The problem that the norm and the bounds see."""
        return self.rounded or self.problem

    def scored_budget(self, budget: Budget) -> Budget:
        """A job's budget in that problem."""
        return {**budget, BITS: self.bits} if self.bits else budget

    def spec(self, job: Job) -> Record:
        """What a trial's key is the hash of."""
        problem = self.problem
        specs = {"solver": {"name": self.family}, "norm": {"name": problem.norm}, **self.specs}
        rounding = {"rounding": ROUNDING_REVISION} if self.bits else {}
        return {
            **specs,
            **rounding,
            "budget": dict(self.scored_budget(job.budget)),
            "horizon": problem.horizon,
            "effort": problem.effort,
            "seed": job.seed,
        }

    def describe(self, job: Job) -> Record:
        """The part of a trial's record that is known before any work."""
        families = {"solver": self.family, "norm": self.problem.norm}
        labels = families | {part.kind: part.label for part in self.components}
        labels["norm"] += ", state rounded" if self.bits else ""
        stored = {part.kind: part.stored_spec for part in self.components if part.stored_spec != part.spec}
        return {"trial": job.key, "spec": self.spec(job), "labels": labels, "stored": stored, **families}


def keyed(ladder: Ladder, budgets: Sequence[Budget], seeds: Sequence[int | None], identities: Identities) -> Ladder:
    """The ladder with a job for each budget and seed, and all of its keys."""
    problem, solver = ladder.problem, ladder.solver
    specs = {part.kind: identities.spec(part) for part in ladder.components}
    jobs = [Job(budget, seed) for budget in budgets for seed in seeds]
    if solver is None:
        ladder = replace(ladder, specs=specs)
        return replace(ladder, jobs=[job._replace(key=digest(ladder.spec(job))) for job in jobs])

    solvers: dict[int, Component] = {}

    def identified(value: Any) -> Any:
        if not isinstance(value, Component):
            return value
        solvers[id(value)] = value
        return identities.spec(value)

    method = {key: value for key, value in identified(solver).items() if key != "parameters"}
    reads = [encode(solver.reads(problem, budget), identified) for budget in budgets]
    extents = [{"horizon": problem.horizon, "length": _length(each)} for each in reads]
    shape = {"signature": asdict(problem.target.signature), "domain": problem.target.domain}
    target = identities.observed(problem.target, extents)
    architecture = identities.observed(
        problem.architecture, [extent | shape | {"budget": dict(b)} for extent, b in zip(extents, budgets, strict=True)]
    )
    ladder = replace(ladder, specs=specs | {"target": target.spec, "architecture": architecture.spec})
    jobs = [job._replace(key=digest(ladder.spec(job))) for job in jobs]
    shared = digest([target.spec, architecture.spec, method])
    fits = {
        job.key: digest([shared, reads[index // len(seeds)], dict(job.budget), job.seed])
        for index, job in enumerate(jobs)
    }
    unseen = {*target.unseen, *architecture.unseen}
    return replace(
        ladder,
        jobs=jobs,
        fits=fits,
        solvers=list(solvers.values()),
        solver_data=fingerprint_of(*solvers.values()).data,
        unseen={job.key for index, job in enumerate(jobs) if index // len(seeds) in unseen},
        is_erratic=target.is_erratic or architecture.is_erratic,
    )


def horizon_order(horizon: Horizon) -> float:
    """A key that sorts numbers of lags before `all`."""
    return horizon if isinstance(horizon, int) else math.inf


def _length(reads: Record) -> int | None:
    """A solver may train on more steps than are scored."""
    return reads["length"] if isinstance(reads.get("length"), int) else None
