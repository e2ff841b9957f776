"""Gradient descent on any architecture's module."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pydantic
import scipy

from seqtheory.core.architecture import Budget, HasKernel, HasWindow
from seqtheory.core.component import Count, Positive, digest
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Details, Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.target import MAX_LAGS, DataTarget, KernelTarget
from seqtheory.core.trainable import HasDiagnostics, HasTrainingFrame, Untrainable
from seqtheory.engine.choose import candidates
from seqtheory.numerics.arrays import Arrays
from seqtheory.sequences.reach import reach
from seqtheory.training import devices
from seqtheory.training.data import VALIDATION_STREAM
from seqtheory.training.files import read_solutions, write_solutions
from seqtheory.training.task import Recipe, Task

KERNEL_NORMS = ("l2", "l1", "hinf")
LEARNING_RATES = {"random": 1e-2, "construction": 1e-5}  # A construction is near a minimum, which a large step leaves.

# Rules of thumb. Each trades the time of a step against the noise in its gradient, or the memory that it can teach.
USUAL_BATCH, USUAL_LENGTH = 32, 256
LEAST_BATCH = 8
USUAL_POINTS = 256  # The batch of a domain without time.
MAX_DEFAULT_LENGTH = 1024
MAX_DEFAULT_LAGS = 2**14
WINDOWS_PER_SEQUENCE = 4  # So three quarters of the outputs see a whole window.
KERNEL_TAIL, SAMPLED_TAIL = 1e-4, 0.05  # The share of the kernel's norm that half of the default length may miss.
LBFGS_BATCHES = 4  # L-BFGS keeps its one batch, and would overfit a usual one.
VALIDATION_ROWS, VALIDATION_POINTS = 2**15, 2**10  # Four usual batches: less noise than a step's, for little time.

MAX_ACTIVATIONS = 2**27  # 1 GiB for each float64 layer that the backward pass keeps.
LARGE_BUDGET = 4096  # A product of axes below which no built-in `build` refuses.
JOBS_TOGETHER = 32  # More share the overhead of a step better, and wait longer for their records.
PARAMETERS_TOGETHER = 20_000  # Roughly where a step's arithmetic outweighs that overhead.
SOLVED = "solved.npz"


@dataclass(frozen=True)
class Gradient(Solver):
    """Train the model by Adam or L-BFGS, on sampled data or on the exact kernel loss.

    `loss=auto` is `kernel` for a linear model of a linear target, else `sampled`. The kernel loss is the problem's own
    norm on `length` lags; the sampled loss is the RMS error on `batch_size` sequences of `length` steps. `precision`
    is that of the gradients: `auto` is 32 for Adam from a random start, where the module allows.
    """

    revision: ClassVar[int] = 2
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
        if self.start == "random" or not self._uses_kernel(problem):
            return True
        return _construction(problem).is_random(problem)

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        """The resolved recipe, through which alone the norm and the horizon reach a random start."""
        recipe = self._recipe(problem, budget)
        reads = self.identity() | asdict(recipe) | _protocol(problem, recipe) | {"length": recipe.length}
        del reads["precision"]  # Resolved as `allow_single`.
        if self.start == "construction":
            construction = _construction(problem)
            reads |= {"construction": construction, "construction_reads": construction.reads(problem, budget)}
            if recipe.kernel_norm:  # What `_no_worse` measures by.
                reads |= {"norm": _norm(problem), "horizon": problem.horizon, "effort": problem.effort}
        return reads

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        recipe, ranks = self._recipe(problem, budget), devices.check(runtime.trainer)
        if self.start == "construction":
            _construction(problem).check(problem, budget, runtime)
        if recipe.kernel_norm:
            problem.target.horizon(self.length or recipe.length, problem.norm)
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
            solution.details.update(_protocol(problem, recipe))
            solution.details["validation_error"] = _validation_error(problem, recipe, solution, bool(starts))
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
        sequences = min(max(USUAL_BATCH * USUAL_LENGTH // length, LEAST_BATCH), USUAL_BATCH)
        usual_batch = sequences if problem.target.domain == "sequence" else USUAL_POINTS
        return Recipe(
            optimizer=self.optimizer,
            steps=self.steps,
            learning_rate=(self.learning_rate or LEARNING_RATES[self.start]) if is_adam else None,
            batch_size=self.batch_size or (usual_batch if is_adam else LBFGS_BATCHES * usual_batch),
            length=min(length, _longest(problem)),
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


def _protocol(problem: Problem, recipe: Recipe) -> Details:
    """How the model was trained, as columns of the table. What had no effect is None."""
    return {
        "optimizer": recipe.optimizer,
        "learning_rate": recipe.learning_rate,
        "steps": recipe.steps,
        "length": recipe.length if problem.target.domain == "sequence" else None,
        "batch_size": None if recipe.kernel_norm else recipe.batch_size,
        "loss": "kernel" if recipe.kernel_norm else "sampled",
    }


def _validation_error(problem: Problem, recipe: Recipe, solution: Solution, is_constructed: bool) -> float | None:
    """The error of the kept weights, on data that neither training nor a norm reads. None if it is not finite."""
    if solution.diverged or (is_constructed and isinstance(problem.target, DataTarget)):  # That start saw all rows.
        return None
    error: Any = solution.details["validation_error"]  # The kernel loss, or that on a recording's validation rows.
    if not (recipe.kernel_norm or isinstance(problem.target, DataTarget)):
        target, architecture = problem.target, problem.architecture
        batch = max(1, VALIDATION_ROWS // recipe.length) if target.domain == "sequence" else VALIDATION_POINTS
        rng = np.random.default_rng(VALIDATION_STREAM)
        x, y = problem.shared(("validation", recipe.length), lambda: target.sample(rng, batch, recipe.length))
        with np.errstate(all="ignore"):
            residual = architecture.predict(solution.job.budget, target.signature, solution.weights, x) - y
        error = scipy.linalg.norm(residual.ravel(), check_finite=False) / math.sqrt(y[..., 0].size)
    return float(error) if math.isfinite(error) else None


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


def _longest(problem: Problem) -> int:
    """The most steps that the target can give: a recording's longest run, or the known lags for a linear model."""
    target = problem.target
    if isinstance(target, DataTarget):
        return problem.shared("longest run", lambda: max(len(segment.x) for segment in target.segments("train")))
    if isinstance(target, KernelTarget) and isinstance(problem.architecture, HasKernel):
        return target.known_lags or MAX_LAGS
    return MAX_LAGS


def _default_length(problem: Problem, budget: Budget, uses_kernel: bool) -> int:
    """Long enough for the target to fade, or to cover a finite horizon, and to train every lag of a window."""
    architecture, horizon = problem.architecture, problem.horizon
    window = (architecture.window(budget) if isinstance(architecture, HasWindow) else None) or 1
    if uses_kernel:
        if isinstance(horizon, int):
            return horizon
        return max(_memory(problem, KERNEL_TAIL, MAX_DEFAULT_LAGS), min(window, MAX_LAGS))
    for_window = min(WINDOWS_PER_SEQUENCE * window, MAX_DEFAULT_LAGS)
    if isinstance(horizon, int):
        return min(horizon, max(MAX_DEFAULT_LENGTH, for_window))
    return max(_memory(problem, SAMPLED_TAIL, MAX_DEFAULT_LENGTH), for_window)


def _memory(problem: Problem, share: float, limit: int) -> int:
    """The least power of two, from 256 to `limit`, whose first half leaves at most `share` of the kernel's norm."""
    if not isinstance(problem.target, KernelTarget):
        return USUAL_LENGTH
    return 2 * reach(problem.target, share, 2 if problem.norm == "l2" else 1, USUAL_LENGTH // 2, limit // 2)


def _construction(problem: Problem) -> Any:
    """The solver that `solver=construct` would use, or None."""
    return candidates("solver", "construct").pick(problem)[0]


def _norm(problem: Problem) -> Any:
    return candidates("norm", problem.norm).pick(problem)[0]


def _no_worse(problem: Problem, solution: Solution, start: Arrays) -> Solution:
    """The kernel loss reads finitely many lags and frequencies, so lowering it may raise the norm. Then go back."""
    norm, budget = _norm(problem), solution.job.budget
    trained, constructed = (norm.measure(problem, problem.model(budget, w)).error for w in (solution.weights, start))
    if solution.diverged or trained <= constructed:
        return solution
    first_loss = float(solution.curves["loss"][0, 1])
    return replace(solution, weights=start, details={"best_step": 0, "validation_error": first_loss})


def _constructed(problem: Problem, job: Job, runtime: Runtime) -> Arrays:
    solver = _construction(problem)
    own = Job(job.budget, (job.seed or 0) if solver.is_random(problem) else None)

    def construct() -> Arrays:
        weights = next(solver.solve(problem, [own], runtime)).weights
        return {name: np.array(array, order="C") for name, array in weights.items()}

    return problem.shared(("constructed start", own.seed, *job.budget.items()), construct)
