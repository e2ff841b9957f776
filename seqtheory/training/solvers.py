"""Training of any architecture's module."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from seqtheory.core.architecture import Budget, HasKernel
from seqtheory.core.component import Count, NonNegative, Positive, digest
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.target import MAX_LAGS, KernelTarget
from seqtheory.core.tokens import TokenTask
from seqtheory.core.trainable import HasDiagnostics, HasTrainingFrame, Untrainable
from seqtheory.engine.choose import candidates
from seqtheory.numerics.arrays import Arrays
from seqtheory.training import data, devices, lengths, options, starts
from seqtheory.training.files import read_solutions, write_solutions
from seqtheory.training.plans import MAX_DENSE, Wishes, plan, usual_batch
from seqtheory.training.stages import follow
from seqtheory.training.task import LINE_SEARCHES, Recipe, Task

KERNEL_NORMS = ("l2", "l1", "hinf")
MAX_ACTIVATIONS = 2**27  # 1 GiB for each float64 layer that the backward pass keeps.
LARGE_BUDGET = 4096  # A product of axes below which no built-in `build` refuses.
JOBS_TOGETHER = 32  # More share the overhead of a step better, and wait longer for their records.
PARAMETERS_TOGETHER = 20_000  # Roughly where a step's arithmetic outweighs that overhead.
SOLVED = "solved.npz"

Rates = Annotated[tuple[Positive, ...], pydantic.Field(min_length=1)]


@dataclass(frozen=True)
class Gradient(Solver):
    """Train the model on sampled data, or on the exact kernel loss.

    `optimizer=auto` is Adam and then BFGS for a small model, and SOAP for a large one. `learning_rate` is a number, a
    list to choose from by validation, or `auto`. `loss=auto` is `kernel` for a linear model of a linear target, else
    `sampled`. `start` is `random`, `construction` or a folder of results. `precision` is that of the gradients: `auto`
    begins in 32 bits where the module allows. `trainer` is filled from the sweep's own key of that name.
    """

    revision: ClassVar[int] = 3
    priority: ClassVar[int] = 10

    steps: Annotated[int, pydantic.Field(ge=1, le=10**9)] | None = None
    batch_size: Count | None = None
    length: Annotated[int, pydantic.Field(ge=1, le=MAX_LAGS)] | None = None
    optimizer: Literal["auto", "adam", "adamw", "soap", "lbfgs", "bfgs"] = "auto"
    learning_rate: Positive | Rates | Literal["auto"] | None = "auto"
    loss: Literal["auto", "sampled", "kernel"] = "auto"
    start: Annotated[str, pydantic.BeforeValidator(str)] = "random"
    precision: Literal["auto", 64] = "auto"
    weight_decay: NonNegative | None = None
    trainer: dict[str, Any] | None = field(default=None, hash=False)

    def identity(self) -> dict[str, Any]:
        return self.parameters() | {"start": Path(self.start).resolve().name if self._is_stored else self.start}

    @cached_property
    def label(self) -> str:
        return super().label.replace(f"start={self.start}", f"start={self.identity()['start']}")

    def under(self, runtime: Runtime) -> "Gradient":
        return replace(self, trainer=options.shaping(runtime.trainer) or None)

    def declines(self, problem: Problem) -> str | None:
        if isinstance(problem.architecture, Untrainable):
            return f"cannot train {problem.architecture.name}: {problem.architecture.untrainable}"
        if self.loss == "kernel" and not _has_kernel_loss(problem):
            return f"with loss=kernel needs a linear target, a linear model, and one of {', '.join(KERNEL_NORMS)}"
        if self.start == "construction" and starts.construction(problem) is None:
            return "with start=construction needs a problem that has a construction"
        return None

    def is_random(self, problem: Problem) -> bool:
        if self.start != "construction" or not self._uses_kernel(problem):
            return True
        return starts.construction(problem).is_random(problem)

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        """The plans for a small model and a large one, through which alone the norm and the horizon reach training."""
        wishes = self._wishes(problem, budget)
        plans = [asdict(plan(wishes, size)) for size in (1, MAX_DENSE + 1)]
        reads: dict[str, Any] = {"plans": plans, "length": wishes.length, "trainer": self.trainer}
        if self._is_stored:
            records = starts.stored_records(problem, self.start, budget)
            reads["stored"] = {str(seed): record["files"].get("weights") for seed, record in records.items()}
        if self.start == "construction":
            construction = starts.construction(problem)
            reads |= {"construction": construction, "construction_reads": construction.reads(problem, budget)}
            if wishes.kernel_norm:  # What `_no_worse` measures by.
                reads |= {"norm": _norm(problem), "horizon": problem.horizon, "effort": problem.effort}
        return reads

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        wishes, ranks = self._wishes(problem, budget), devices.ranks(options.checked(runtime.trainer))
        if self.optimizer in LINE_SEARCHES and wishes.against_line_search:
            raise InputError(f"solver.optimizer={self.optimizer} cannot be used with {wishes.against_line_search}.")
        if self.optimizer == "bfgs" and (count := _parameters(problem, budget)) > 4 * MAX_DENSE:  # 2 GB of curvature.
            raise InputError(f"solver.optimizer=bfgs takes {4 * MAX_DENSE:,} parameters; this model has {count:,}.")
        if self.precision == 64 and str(wishes.trainer.get("precision")) in options.NARROW:
            raise InputError(f"solver.precision=64 contradicts trainer.precision={wishes.trainer['precision']}.")
        lengths.check_runs(problem, wishes.length)
        data.check_loss(problem, wishes.length)
        if self.start == "construction":
            starts.construction(problem).check(problem, budget, runtime)
        if wishes.kernel_norm:
            problem.target.horizon(self.length or wishes.length, problem.norm)
            return
        batch = self.batch_size or usual_batch(wishes)
        if batch < ranks:
            raise InputError(f"solver.batch_size={batch} cannot be shared by {ranks} devices.")
        data.check_batch(problem.target, batch, wishes.length)
        rows = batch * (wishes.length if problem.target.domain == "sequence" else 1)
        if rows * max(budget.values(), default=1) > MAX_ACTIVATIONS:
            raise InputError(
                f"A batch of {rows:,} rows at {dict(budget)} holds over {MAX_ACTIVATIONS:,} activations. "
                "Lower solver.batch_size or solver.length."
            )
        if self.start == "random" and math.prod(budget.values()) > LARGE_BUDGET:
            _parameters(problem, budget)  # `build` may refuse a large budget. A small one is not worth importing torch.

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        solver = self.under(runtime)
        for group in solver._groups(problem, jobs, is_watched=bool(runtime.trainer.get("logger"))):
            yield from solver._train(problem, group, runtime)

    def _train(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        """From a random start, the models are trained in the frame that suits the architecture."""
        target, architecture = problem.target, problem.architecture
        wishes, moved_back = self._wishes(problem, jobs[0].budget), None
        if self.start == "random" and isinstance(architecture, HasTrainingFrame):
            target, moved_back = architecture.training_frame(target)

        def run(recipe: Recipe, some: Sequence[Job], weights: Sequence[Arrays]) -> list[Solution]:
            first = weights or [self._start(problem, job, runtime) for job in some if self.start != "random"]
            return _run(Task(target, architecture, recipe, some, first, None), runtime)

        for solution in follow(plan(wishes, _parameters(problem, jobs[0].budget)), jobs, run):
            solution = replace(solution, weights=moved_back(solution.weights)) if moved_back else solution
            if self.start == "construction" and wishes.kernel_norm:
                solution = _no_worse(problem, solution, self._start(problem, solution.job, runtime))
            if starts.saw_validation(problem, self.start, solution.job):
                solution.details["validation_error"] = None
            if self._is_stored:
                solution.details["start_seed"] = starts.first_seed(problem, self.start, solution.job)
            solution.details["length"] = wishes.length if target.domain == "sequence" else None
            solution.details["loss"] = "kernel" if wishes.kernel_norm else "sampled"
            if not solution.diverged and isinstance(architecture, HasDiagnostics):
                solution.details.update(architecture.diagnostic_columns(problem.target, solution.weights))
            yield solution

    def _start(self, problem: Problem, job: Job, runtime: Runtime) -> Arrays:
        return starts.stored(problem, self.start, job) if self._is_stored else starts.constructed(problem, job, runtime)

    @property
    def _is_stored(self) -> bool:
        return self.start not in ("random", "construction")

    def _uses_kernel(self, problem: Problem) -> bool:
        return self.loss != "sampled" and _has_kernel_loss(problem)

    def _wishes(self, problem: Problem, budget: Budget) -> Wishes:
        uses_kernel, trainer = self._uses_kernel(problem), self.trainer or {}
        length = self.length or lengths.default_length(problem, budget, uses_kernel)
        return Wishes(
            optimizer=self.optimizer,
            steps=self.steps,
            learning_rate=self.learning_rate or "auto",
            weight_decay=self.weight_decay,
            batch_size=self.batch_size,
            length=min(length, lengths.longest(problem)),
            kernel_norm=problem.norm if uses_kernel else None,
            start="stored" if self._is_stored else self.start,
            allow_single=self.precision == "auto" and self.start == "random" and "precision" not in trainer,
            trainer=trainer,
            domain=problem.target.domain,
            output_steps=problem.target.signature.output_steps,
            validation_rows=lengths.validation_rows(problem),
            on_tokens=isinstance(problem.target, TokenTask),
        )

    def _groups(self, problem: Problem, jobs: Sequence[Job], is_watched: bool) -> Iterator[list[Job]]:
        """Small models are bound by overhead, so their runs of Adam are shared. A user's trainer watches one model."""

        def kind(job: Job) -> tuple[Any, int]:
            count = _parameters(problem, job.budget)
            made = plan(self._wishes(problem, job.budget), count)
            is_adam = made.first.optimizer in ("adam", "adamw")
            is_shared = is_adam and self.start == "random" and count <= PARAMETERS_TOGETHER
            return made, JOBS_TOGETHER if is_shared and not (self.trainer or is_watched) else 1

        for (_, size), alike in itertools.groupby(jobs, kind):
            run = list(alike)
            yield from (run[first : first + size] for first in range(0, len(run), size))


def _run(task: Task, runtime: Runtime) -> list[Solution]:
    """One run. Its results wait on disk for a process that goes on after a kill, whichever jobs that has left."""
    trainer, scratch = options.checked(runtime.trainer), runtime.scratch
    if scratch is None:
        return devices.train(task, trainer)
    recipe = digest(asdict(task.recipe))
    files = [scratch / f"{job.key}-{recipe}-{SOLVED}" for job in task.jobs]
    solutions = [each for file in files for each in read_solutions(file)]
    if len(solutions) < len(files):
        checkpoint = scratch / f"{task.jobs[-1].key}-{digest([file.name for file in files])}.ckpt"
        solutions = devices.train(replace(task, checkpoint=checkpoint), trainer)
        for file, solution in zip(files, solutions, strict=True):
            write_solutions(file, [solution])
        checkpoint.unlink(missing_ok=True)
    return solutions


def _parameters(problem: Problem, budget: Budget) -> int:
    def count() -> int:
        return sum(p.numel() for p in problem.architecture.initial(budget, problem.target.signature, 0).parameters())

    return problem.shared(("trained parameters", *budget.items()), count)


def _has_kernel_loss(problem: Problem) -> bool:
    is_linear = isinstance(problem.target, KernelTarget) and isinstance(problem.architecture, HasKernel)
    return is_linear and problem.norm in KERNEL_NORMS


def _norm(problem: Problem) -> Any:
    return candidates("norm", problem.norm).pick(problem)[0]


def _no_worse(problem: Problem, solution: Solution, start: Arrays) -> Solution:
    """The kernel loss reads finitely many lags and frequencies, so lowering it may raise the norm. Then go back."""
    norm, budget = _norm(problem), solution.job.budget
    trained, constructed = (norm.measure(problem, problem.model(budget, w)).error for w in (solution.weights, start))
    if solution.diverged or trained <= constructed:
        return solution
    first_loss = float(solution.curves["loss"][0, 1])
    return replace(solution, weights=start, details=solution.details | {"best_step": 0, "validation_error": first_loss})
