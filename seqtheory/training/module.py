"""The LightningModule: every job of a task, advanced by one optimiser."""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from seqtheory.core import foreign
from seqtheory.core.architecture import SEED, Architecture, builds_own_module
from seqtheory.core.solver import Solution
from seqtheory.training.hints import hints_of
from seqtheory.training.objectives import Objective, Shard, objective_of
from seqtheory.training.progress import Progress
from seqtheory.training.stack import Stack
from seqtheory.training.task import Task
from seqtheory.training.unreached import zero_unreached

CURVE_POINTS = 150  # On each of two scales: about what a plot resolves.
VALIDATIONS = 50  # More find the best step more closely, and each runs all the validation rows.
WARM_UP = 0.05  # The share of the steps in which the rate rises, while Adam's moments settle.
ADAM: dict[str, Any] = {
    "betas": (0.9, 0.99),
    "eps": 1e-10,
}  # Below torch's: a short run needs a short memory, a tiny gradient a step.
LBFGS_HISTORY = 30  # More pairs model the curvature better, and cost time in every iteration.
LINE_SEARCH_STEPS = 25  # torch's own limit.
SPARE_SEED = 2**31 - 2  # Far from any that a user would give.
TINY = torch.finfo(torch.float64).tiny
OVERFLOWED = 1e3
"""Above the logarithm of any finite loss: what a line search is told where the loss overflows."""


def schedule(step: int, steps: int) -> float:
    """The share of the learning rate at `step`: a linear warm-up times a half cosine."""
    return min(1.0, (step + 1) / (WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


class Training(LightningModule):
    """A batch is a step's number, from 0 to `steps`; the last one only scores the final weights.

    Members share nothing but the optimiser, which is elementwise for Adam; L-BFGS gets tasks of one job. Devices each
    take a shard of every batch and add up losses and gradients, so all make the same decisions.
    """

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.task, self.recipe = task, task.recipe
        self.objective = objective_of(task)
        self.records = cast(list[Progress], nn.ModuleList(_records(task, self.objective)))
        steps = task.recipe.steps
        self.validated = _spaced(np.linspace(0, steps, VALIDATIONS + 1))
        self.plotted = _spaced(np.linspace(0, steps, CURVE_POINTS)) | _spaced(np.geomspace(1, steps, CURVE_POINTS))
        self.next_step = 0
        self.optimizer_state: dict[str, Any] | None = None
        self._last_trial: tuple[Tensor, Tensor, Tensor] | None = None

    @property
    def seconds(self) -> float:
        """The time spent on the models themselves, that before a resume included."""
        return sum(record.seconds for record in self.records)

    def train_dataloader(self) -> range:
        return range(self.next_step, self.recipe.steps + 1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        offsets = [record.stack.offset for record in self.records]
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.Adam(offsets, **ADAM, fused=True)
            if self.recipe.optimizer == "adam"
            else torch.optim.LBFGS(
                offsets,
                max_iter=1,
                max_eval=LINE_SEARCH_STEPS,
                tolerance_grad=0.0,
                tolerance_change=0.0,
                history_size=LBFGS_HISTORY,
                line_search_fn="strong_wolfe",
            )
        )
        if self.optimizer_state:
            self.optimizer.load_state_dict(self.optimizer_state)
        return self.optimizer

    def training_step(self, step: int) -> None:
        alive = [record for record in self.records if record.is_alive]
        for record in alive:
            start = time.perf_counter()
            self._observe(record, step)
            record.seconds += time.perf_counter() - start
        self.next_step = step + 1
        if step == self.recipe.steps or not any(record.is_alive for record in alive):
            self.trainer.should_stop = True
        elif self.recipe.learning_rate:
            self.optimizer.param_groups[0]["lr"] = self.recipe.learning_rate * schedule(step, self.recipe.steps)
            self.optimizer.step()
        else:
            self._lbfgs_step(alive[0])

    def solutions(self) -> list[Solution]:
        """The results, in the order of the task's jobs."""
        return [_with_seed(self.task, each) for record in self.records for each in record.solutions()]

    def _observe(self, record: Progress, step: int) -> None:
        """Score the present weights, and leave each member's gradient scaled to unit length.

        That clips an exploding gradient, and keeps Adam's steps from shrinking as the loss falls by decades.
        """
        losses, gradient = self._evaluate(self.objective, record, step)
        guiding, broken = losses, _broken(losses, gradient)
        if broken - record.diverged.keys() and self.objective.fallback:
            milder, slope = self._evaluate(self.objective.fallback, record, step)
            guiding, members = losses.clone(), sorted(broken)
            guiding[members], gradient[members] = milder[members], slope[members]
            broken = _broken(guiding, gradient)
        record.retire(broken, step, guiding, gradient)
        gradient = gradient / gradient.abs().amax(1, keepdim=True).clamp_min(TINY)
        record.stack.offset.grad = gradient / torch.linalg.vector_norm(gradient, dim=1, keepdim=True).clamp_min(1)
        if step in self.plotted:
            record.plot("loss", step, losses)
        if not self.objective.validation:
            if self.objective.is_fixed or step == self.recipe.steps:
                record.keep_if_better(step, losses)
        elif step in self.validated:
            self._validate(record, step)

    def _validate(self, record: Progress, step: int) -> None:
        record.eval()
        with torch.no_grad():
            losses = self.objective.validate(record.stack)
        record.train()
        record.plot("validation", step, losses)
        record.keep_if_better(step, losses)

    def _evaluate(self, objective: Objective, record: Progress, step: int) -> tuple[Tensor, Tensor]:
        """Each member's loss and its gradient, over all devices."""
        offset, trainer = record.stack.offset, self.trainer
        if objective is self.objective and self._last_trial and torch.equal(self._last_trial[0], offset):
            return self._last_trial[1:]
        if not record.stack.hints.vectorises:
            _seed_dropout(offset.device, record.seeds[0], 0 if objective.is_fixed else step)
        shard = Shard(trainer.global_rank, trainer.world_size)
        losses = objective.losses(record.stack, record.seeds, step, shard)
        (gradient,) = torch.autograd.grad(losses, offset, torch.ones_like(losses))
        if trainer.world_size > 1:
            total = trainer.strategy.reduce(torch.column_stack([losses.detach(), gradient]), reduce_op="sum")
            return total[:, 0], total[:, 1:].contiguous()
        return losses.detach(), gradient

    def _lbfgs_step(self, record: Progress) -> None:
        """One iteration on the logarithm of the loss, which makes L-BFGS's thresholds relative."""
        offset, start = record.stack.offset, time.perf_counter()

        def closure() -> float:
            losses, gradient = self._evaluate(self.objective, record, 0)
            self._last_trial = offset.detach().clone(), losses, gradient
            loss = max(float(losses), TINY)
            is_finite = math.isfinite(loss + float(gradient.sum()))
            offset.grad = gradient / loss if is_finite else torch.zeros_like(gradient)
            return math.log(loss) if is_finite else OVERFLOWED

        before = offset.detach().clone()
        self.optimizer.step(closure)
        record.seconds += time.perf_counter() - start
        if torch.equal(before, offset):
            self._observe(record, self.recipe.steps)
            self.trainer.should_stop = True


def _records(task: Task, objective: Objective) -> Iterator[Progress]:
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
            yield Progress(stack, [job])
        return
    for budget, group in itertools.groupby(task.jobs, lambda job: job.budget):
        initial, jobs = partial(architecture.initial, budget, signature), list(group)
        hints = hints_of(initial(SPARE_SEED), probe)
        for together in [jobs] if hints.vectorises else [[job] for job in jobs]:
            stack = stacked([initial(job.seed or 0) for job in together], hints)
            if task.target.domain == "sequence":
                zero_unreached(stack, objective.outputs, partial(initial, SPARE_SEED))
            yield Progress(stack, together)


def _with_seed(task: Task, solution: Solution) -> Solution:
    """Note the seed in the weights, if `build` draws something that is not saved. Else `restore` gives another map."""
    architecture, signature, job = task.architecture, task.target.signature, solution.job
    is_rebuilt = type(architecture).restore is Architecture.restore and not task.starts
    if not job.seed or builds_own_module(architecture) or not is_rebuilt:
        return solution
    seeded = solution.weights | {f"{SEED}{job.seed}": np.empty(0)}
    probe = foreign.probe(signature.inputs, architecture.domains)
    modules = (architecture.restore(job.budget, signature, weights) for weights in (solution.weights, seeded))
    without, with_ = (foreign.output(module, {}, probe) for module in modules)
    is_needless = without is not None and with_ is not None and torch.equal(without, with_)
    return solution if is_needless else replace(solution, weights=seeded)


def _broken(losses: Tensor, gradient: Tensor) -> set[int]:
    """The members whose loss or gradient is not finite."""
    return {member for member, total in enumerate((losses + gradient.sum(1)).tolist()) if not math.isfinite(total)}


def _seed_dropout(device: torch.device, seed: int, step: int) -> None:
    """Make what a module draws from torch's global generator a function of its own seed and the step."""
    source = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    source.manual_seed(hash((seed, step)))


def _spaced(steps: Any) -> set[int]:
    return set(np.rint(steps).astype(int).tolist())
