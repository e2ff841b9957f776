"""Training of one model by BFGS or L-BFGS. Both minimise the logarithm of the loss, so every threshold is relative."""

import math
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from seqtheory.core.solver import Solution
from seqtheory.core.target import DataTarget
from seqtheory.training.bfgs import BFGS
from seqtheory.training.module import LONGEST_EPOCH, Repeated, Training, seed_dropout
from seqtheory.training.objectives import Batch

PENALTY = 1e-3
"""Times the weights' squared length, on the logarithm of a sampled loss: doubling weights of length 10 must gain a
third. It keeps BFGS from weights that fit one batch by cancelling, and blow up on another. Where the start has
very large weights, as a construction may, it is lowered to charge them 1 in all."""

RECORDING_EPOCH = 25  # Steps. On noisy rows BFGS overfits a batch within a hundred.
STALLS = 8  # In float64. So many line searches fail only at a minimum, or where the gradient is not the loss's.
LBFGS_HISTORY = 30  # More pairs model the curvature better, and cost time in every iteration.
LINE_SEARCH_STEPS = 25  # torch's own limit.
OVERFLOWED = 1e3  # Above the logarithm of any finite loss: what torch's line search is told where the loss overflows.


class QuasiNewton(Training):
    """What the two share. A trial point may overflow; only a start that does has diverged."""

    def on_train_start(self) -> None:
        self._has_begun = self.global_step > 0

    def _logarithm(self, closure: Callable[[], Any], penalty: float = 0.0) -> float:
        """Evaluate the loss, and turn it and its gradient into those of its logarithm. Infinite if it has none."""
        closure()
        ((record, losses),) = self._losses.items()
        stack, loss = record.stack, max(float(losses), sys.float_info.min)
        gradient = stack.offset.grad
        assert gradient is not None
        if not math.isfinite(loss + float(gradient.div_(loss).sum())):
            if not self._has_begun:
                record.retire({0}, self.global_step, losses, gradient)
                self.trainer.should_stop = True
            gradient.zero_()
            return math.inf
        self._has_begun = True
        if not penalty:
            return math.log(loss)
        weights = stack.in_strides(stack.origin) + stack.offset.detach()
        gradient.add_(weights, alpha=2 * penalty)
        return math.log(loss) + penalty * float(weights.square().sum())


class DenseBFGS(QuasiNewton):
    """A step is one evaluation. Each epoch has a batch of its own, and inherits the curvature of the last."""

    def _boundaries(self) -> list[int]:
        epoch = RECORDING_EPOCH if isinstance(self.task.target, DataTarget) else LONGEST_EPOCH
        return [*range(0, self.recipe.steps, epoch), self.recipe.steps]

    def configure_optimizers(self) -> BFGS:
        stack = self.records[0].stack
        squared_length = float(stack.in_strides(stack.origin).square().sum())
        self.penalty = 0.0 if self.objective.is_exact else PENALTY / max(1.0, PENALTY * squared_length)
        self.bfgs = BFGS(stack.offset)
        self.bfgs.param_groups[0]["stalls"] = 0  # There a checkpoint keeps it.
        return self.bfgs

    def train_dataloader(self) -> Iterable[Batch]:
        (record,), steps = self.records, self.epoch_steps
        record.eval()
        seed_dropout(self.device, record.seeds[0], steps.start)
        batch = self.objective.lasting_batch(record.stack, record.seeds[0], steps.start, self.shard)
        record.train()
        return Repeated([batch], len(steps))

    def _draw(self, batch_index: int) -> int:
        return self.epoch_steps.start

    def optimizer_step(self, epoch: int, batch_index: int, optimizer: Any, closure: Any = None) -> None:
        step = self.global_step
        optimizer.step(lambda: self._logarithm(closure, self.penalty))
        if self.bfgs.accepted or not batch_index:
            self._accepted = self._losses
        self._note(step, self._accepted)
        if self.bfgs.stalled:
            self._recover()

    def _recover(self) -> None:
        """After a line search has failed: go on in float64; there, without the curvature; and at last stop."""
        stack, group = self.records[0].stack, self.bfgs.param_groups[0]
        if stack.dtype == torch.float32 and self.recipe.allow_single:
            stack.dtype = torch.float64
            return
        self.bfgs.forget()
        group["stalls"] += 1
        self.trainer.should_stop |= group["stalls"] >= STALLS

    def on_validation_start(self) -> None:
        self.bfgs.settle()

    def solutions(self) -> list[Solution]:
        (solution,) = super().solutions()
        solution.details["stalled"] = self.bfgs.param_groups[0]["stalls"] >= STALLS
        return [solution]


class LimitedBFGS(QuasiNewton):
    """A step is one iteration of torch's L-BFGS, on the one batch that it keeps."""

    def configure_optimizers(self) -> torch.optim.LBFGS:
        self._last: tuple[Tensor, Tensor, float] | None = None
        return torch.optim.LBFGS(
            [self.records[0].stack.offset],
            max_iter=1,
            max_eval=LINE_SEARCH_STEPS,
            tolerance_grad=0.0,
            tolerance_change=0.0,
            history_size=LBFGS_HISTORY,
            line_search_fn="strong_wolfe",
        )

    def train_dataloader(self) -> Iterable[Batch]:
        return Repeated([self.objective.batch(self.seeds, 0, self.shard)], len(self.epoch_steps))

    def _draw(self, batch_index: int) -> int:
        return 0

    def optimizer_step(self, epoch: int, batch_index: int, optimizer: Any, closure: Any = None) -> None:
        offset = self.records[0].stack.offset
        before, evaluations = offset.detach().clone(), 0

        def value() -> float:
            """An iteration begins where the last line search ended, so that point is not evaluated twice."""
            nonlocal evaluations
            if self._last and torch.equal(self._last[0], offset):
                offset.grad = self._last[1].clone()
                return self._last[2]
            evaluations += 1
            logarithm = min(self._logarithm(closure), OVERFLOWED)
            assert offset.grad is not None
            self._last = offset.detach().clone(), offset.grad.clone(), logarithm
            return logarithm

        value()
        self._note(self.global_step, self._losses)
        optimizer.step(value)
        if not evaluations:
            closure()  # Lightning insists on it.
        self.trainer.should_stop |= torch.equal(before, offset)
