"""From a task's jobs to the stacks that train them, and from trained weights back to solutions."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from seqtheory.core import foreign
from seqtheory.core.architecture import LOGITS, SEED, Architecture, builds_own_module
from seqtheory.core.solver import Solution
from seqtheory.training.hints import hints_of
from seqtheory.training.objectives import Objective
from seqtheory.training.progress import Progress
from seqtheory.training.stack import Stack
from seqtheory.training.task import Task
from seqtheory.training.unreached import zero_unreached

SPARE_SEED = 2**31 - 2  # Far from any that a user would give.


def records_of(task: Task, objective: Objective) -> Iterator[Progress]:
    """One stack for the seeds of a budget if its module vectorises, else one for each job.

    A constructed model may use less than its budget, so it has a shape, and a stack, of its own.
    """
    architecture, signature = task.architecture, task.target.signature
    probe = foreign.probe(signature.inputs, architecture.domains)
    stacked = partial(Stack, scales=objective.scales, allow_single=task.recipe.allow_single)
    if task.starts:
        for job, start in zip(task.jobs, task.starts, strict=True):
            restored = partial(architecture.restore, job.budget, signature, start)
            stack = stacked([restored()], hints_of(restored(), probe))
            stack.keep_units()
            yield Progress(stack, [job], objective.is_squared)
        return
    for budget, group in itertools.groupby(task.jobs, lambda job: job.budget):
        initial, jobs = partial(architecture.initial, budget, signature), list(group)
        hints = hints_of(initial(SPARE_SEED), probe)
        for together in [jobs] if hints.vectorises else [[job] for job in jobs]:
            stack = stacked([initial(job.seed or 0) for job in together], hints)
            if task.target.domain == "sequence":
                zero_unreached(stack, objective.outputs, partial(initial, SPARE_SEED))
            yield Progress(stack, together, objective.is_squared)


def with_notes(task: Task, solution: Solution) -> Solution:
    """Add to the weights what else it takes to rebuild the trained map."""
    logits = {LOGITS: np.empty(0)} if task.target.training_loss == "cross_entropy" else {}
    solution = _with_seed(task, solution)
    return replace(solution, weights=solution.weights | logits)


def _with_seed(task: Task, solution: Solution) -> Solution:
    """Note the seed in the weights, if `build` draws something that is not saved. Else `restore` gives another map."""
    architecture, signature, job = task.architecture, task.target.signature, solution.job
    if task.starts:
        start = task.starts[list(task.jobs).index(job)]
        return replace(solution, weights=solution.weights | {k: v for k, v in start.items() if k.startswith(SEED)})
    is_rebuilt = type(architecture).restore is Architecture.restore
    if not job.seed or builds_own_module(architecture) or not is_rebuilt:
        return solution
    seeded = solution.weights | {f"{SEED}{job.seed}": np.empty(0)}
    probe = foreign.probe(signature.inputs, architecture.domains)
    modules = (architecture.restore(job.budget, signature, weights) for weights in (solution.weights, seeded))
    without, with_ = (foreign.output(module, {}, probe) for module in modules)
    is_needless = without is not None and with_ is not None and torch.equal(without, with_)
    return solution if is_needless else replace(solution, weights=seeded)
