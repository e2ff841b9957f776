"""Gradient descent on any architecture's module."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from seqtheory.core.architecture import Budget, HasKernel, HasWindow
from seqtheory.core.component import Count, Positive, digest
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.target import MAX_LAGS, KernelTarget
from seqtheory.core.trainable import HasDiagnostics, HasTrainingFrame, Untrainable
from seqtheory.engine.discovery import built_in
from seqtheory.numerics.arrays import Arrays
from seqtheory.sequences.reach import reach
from seqtheory.training import devices
from seqtheory.training.files import read_solutions, write_solutions
from seqtheory.training.task import Recipe, Task

KERNEL_NORMS = ("l2", "l1", "hinf")
USUAL_BATCH, USUAL_LENGTH = 32, 256
MAX_DEFAULT_LENGTH = 1024
MAX_DEFAULT_LAGS = 2**14
MAX_ACTIVATIONS = 2**27
LARGE_BUDGET = 4096
JOBS_TOGETHER = 32
PARAMETERS_TOGETHER = 20_000
SOLVED = "solved.npz"


@dataclass(frozen=True)
class Gradient(Solver):
    """Train the model by Adam or L-BFGS, on sampled data or on the exact kernel loss.

    `loss=auto` is `kernel` for a linear model of a linear target, else `sampled`. The kernel loss is the problem's own
    norm on `length` lags; the sampled loss is the RMS error on `batch_size` sequences of `length` steps. `precision`
    is that of the gradients: `auto` is 32 for Adam from a random start, where the module allows. Weights are float64.
    """

    priority: ClassVar[int] = 10

    steps: Annotated[int, pydantic.Field(ge=1, le=10**9)] = 2000
    batch_size: Count | None = None
    length: Annotated[int, pydantic.Field(ge=1, le=MAX_LAGS)] | None = None
    optimizer: Literal["adam", "lbfgs"] = "adam"
    learning_rate: Positive | None = None
    loss: Literal["auto", "sampled", "kernel"] = "auto"
    start: Literal["random", "construction"] = "random"
    precision: Literal["auto", 64] = "auto"

    def declines(self, problem: Problem) -> str | None:
        if isinstance(problem.architecture, Untrainable):
            return f"cannot train {problem.architecture.name}: {problem.architecture.untrainable}"
        if self.loss == "kernel" and not _has_kernel_loss(problem):
            return f"with loss=kernel needs a linear target, a linear model, and one of {', '.join(KERNEL_NORMS)}"
        if self.start == "construction" and _construction(problem) is None:
            return "with start=construction needs a problem that has a construction"
        return None

    def is_random(self, problem: Problem) -> bool:
        return self.start == "random" or not self._uses_kernel(problem)

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        recipe, ranks = self._recipe(problem, budget), devices.check(runtime.trainer)
        if self.start == "construction":
            _construction(problem).check(problem, budget, runtime)
        if recipe.kernel_norm:
            problem.target.horizon(recipe.length, problem.norm)
            return
        if recipe.batch_size < ranks:
            raise InputError(f"solver.batch_size={recipe.batch_size} cannot be shared by {ranks} devices.")
        rows = recipe.batch_size * (recipe.length if problem.target.domain == "sequence" else 1)
        if rows * max(budget.values(), default=1) > MAX_ACTIVATIONS:
            raise InputError(
                f"A batch of {rows:,} rows at {dict(budget)} holds over {MAX_ACTIVATIONS:,} activations. "
                "Lower solver.batch_size or solver.length."
            )
        if self.start == "random" and math.prod(budget.values()) > LARGE_BUDGET:
            _parameters(problem, budget)  # `build` may refuse a large budget. A small one is not worth importing torch.

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        scratch = runtime.scratch
        waiting = _waiting(scratch, jobs) if scratch else {}
        groups = self._groups(problem, [job for job in jobs if job.key not in waiting])
        trained = (solution for recipe, group in groups for solution in self._train(problem, recipe, group, runtime))
        for solution in itertools.chain(waiting.values(), trained):
            yield solution
            for file in scratch.glob(f"{solution.job.key}-*") if scratch else ():
                file.unlink(missing_ok=True)

    def _train(self, problem: Problem, recipe: Recipe, jobs: Sequence[Job], runtime: Runtime) -> list[Solution]:
        """The files of a group bear the key of its last job, and so stay until all of its jobs are recorded."""
        scratch, key = runtime.scratch, jobs[-1].key
        checkpoint = scratch and scratch / f"{key}-{digest([job.key for job in jobs])}.ckpt"
        starts = [_constructed(problem, job, runtime) for job in jobs if self.start == "construction"]
        task = Task(problem.target, problem.architecture, recipe, jobs, starts, checkpoint)
        solutions = _trained(problem, task, runtime)
        if starts and recipe.kernel_norm:
            solutions = [_no_worse(problem, *pair) for pair in zip(solutions, starts, strict=True)]
        for solution in solutions:
            if solution.weights and isinstance(problem.architecture, HasDiagnostics):
                solution.details.update(problem.architecture.diagnostic_columns(problem.target, solution.weights))
        if scratch:
            write_solutions(scratch / f"{key}-{SOLVED}", solutions)
        return solutions

    def _uses_kernel(self, problem: Problem) -> bool:
        return self.loss != "sampled" and _has_kernel_loss(problem)

    def _recipe(self, problem: Problem, budget: Budget) -> Recipe:
        uses_kernel, is_adam = self._uses_kernel(problem), self.optimizer == "adam"
        length = self.length or _default_length(problem, budget, uses_kernel)
        sequences = min(max(USUAL_BATCH * USUAL_LENGTH // length, 8), USUAL_BATCH)
        usual_batch = (sequences if problem.target.domain == "sequence" else 256) * (1 if is_adam else 4)
        return Recipe(
            optimizer=self.optimizer,
            steps=self.steps,
            learning_rate=self.learning_rate or (1e-2 if self.start == "random" else 1e-5),
            batch_size=self.batch_size or usual_batch,
            length=length,
            kernel_norm=problem.norm if uses_kernel else None,
            allow_single=is_adam and self.precision == "auto" and self.start == "random",
        )

    def _groups(self, problem: Problem, jobs: Sequence[Job]) -> Iterator[tuple[Recipe, list[Job]]]:
        """Small models are bound by overhead, so they train together. A large one gains nothing, and goes alone."""

        def kind(job: Job) -> tuple[Recipe, int]:
            alone = self.optimizer == "lbfgs" or self.start == "construction"
            alone = alone or _parameters(problem, job.budget) > PARAMETERS_TOGETHER
            return self._recipe(problem, job.budget), 1 if alone else JOBS_TOGETHER

        for (recipe, size), alike in itertools.groupby(jobs, kind):
            run = list(alike)
            yield from ((recipe, run[first : first + size]) for first in range(0, len(run), size))


def _trained(problem: Problem, task: Task, runtime: Runtime) -> list[Solution]:
    """The task's solutions. From a random start, they are trained in the frame that suits the architecture."""
    architecture, trainer = problem.architecture, devices.resolve(runtime.trainer)
    if task.starts or not isinstance(architecture, HasTrainingFrame):
        return devices.train(task, trainer)
    framed, moved_back = architecture.training_frame(problem.target)
    solutions = devices.train(replace(task, target=framed), trainer)
    return [replace(each, weights=each.weights and moved_back(each.weights)) for each in solutions]


def _waiting(scratch: Path, jobs: Sequence[Job]) -> dict[str, Solution]:
    """By key, the solutions of `jobs` that an earlier process trained, and did not live to record."""
    saved = {each.job.key: each for job in jobs for each in read_solutions(scratch / f"{job.key}-{SOLVED}")}
    return {job.key: saved[job.key] for job in jobs if job.key in saved}


def _parameters(problem: Problem, budget: Budget) -> int:
    def count() -> int:
        return sum(p.numel() for p in problem.architecture.initial(budget, problem.target.signature, 0).parameters())

    return problem.shared(("trained parameters", *budget.items()), count)


def _has_kernel_loss(problem: Problem) -> bool:
    is_linear = isinstance(problem.target, KernelTarget) and isinstance(problem.architecture, HasKernel)
    return is_linear and problem.norm in KERNEL_NORMS


def _default_length(problem: Problem, budget: Budget, uses_kernel: bool) -> int:
    """Long enough for the target to fade, or to cover a finite horizon, and to train every lag of a window."""
    architecture, horizon = problem.architecture, problem.horizon
    window = (architecture.window(budget) if isinstance(architecture, HasWindow) else None) or 1
    if uses_kernel:
        if isinstance(horizon, int):
            return horizon
        return max(_memory(problem, 1e-4, MAX_DEFAULT_LAGS), min(window, MAX_LAGS))
    for_window = min(4 * window, MAX_DEFAULT_LAGS)
    if isinstance(horizon, int):
        return min(horizon, max(MAX_DEFAULT_LENGTH, for_window))
    return max(_memory(problem, 0.05, MAX_DEFAULT_LENGTH), for_window)


def _memory(problem: Problem, share: float, limit: int) -> int:
    """The least power of two, from 256 to `limit`, whose first half leaves at most `share` of the kernel's norm."""
    if not isinstance(problem.target, KernelTarget):
        return USUAL_LENGTH
    return 2 * reach(problem.target, share, 2 if problem.norm == "l2" else 1, USUAL_LENGTH // 2, limit // 2)


def _built_in(kind: str, family: str, problem: Problem) -> Any:
    """The best of the built-in solvers or norms of a family that applies, or None."""
    classes: list[Any] = built_in(kind)
    methods = [cls() for cls in classes if cls.family == family]
    return max((m for m in methods if m.declines(problem) is None), key=lambda m: m.priority, default=None)


def _construction(problem: Problem) -> Any:
    return _built_in("solver", "construct", problem)


def _no_worse(problem: Problem, solution: Solution, start: Arrays) -> Solution:
    """The kernel loss reads finitely many lags and frequencies, so lowering it may raise the norm. Then go back."""
    norm, budget = _built_in("norm", problem.norm, problem), solution.job.budget
    trained, constructed = (norm.measure(problem, problem.model(budget, w)).error for w in (solution.weights, start))
    if solution.diverged or trained <= constructed:
        return solution
    return replace(solution, weights=start, details=solution.details | {"best_step": 0})


def _constructed(problem: Problem, job: Job, runtime: Runtime) -> Arrays:
    solver = _construction(problem)
    own = Job(job.budget, (job.seed or 0) if solver.is_random(problem) else None)

    def construct() -> Arrays:
        return next(solver.solve(problem, [own], runtime)).weights

    return problem.shared(("constructed start", own.seed, *job.budget.items()), construct)
