"""Training by Adam, AdamW or SOAP: a fresh batch at every step, and a scheduled learning rate."""

import math
from typing import Any

import torch
from torch import Tensor

from seqtheory.training.module import Training
from seqtheory.training.progress import Progress

WARM_UP = 0.05  # The share of the steps in which the rate rises, while the moments settle.
ADAM: dict[str, Any] = {"betas": (0.9, 0.99), "eps": 1e-10}
"""Below torch's: a short run needs a short memory, and a tiny gradient a step."""

TINY = torch.finfo(torch.float64).tiny


def schedule(step: int, steps: int) -> float:
    """The share of the learning rate at `step`: a linear warm-up times a half cosine."""
    return min(1.0, (step + 1) / (WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


class Descent(Training):
    """Members share nothing but the optimiser, which is elementwise for Adam. SOAP gets tasks of one job."""

    def configure_optimizers(self) -> Any:
        recipe, stacks = self.recipe, [record.stack for record in self.records]
        assert recipe.learning_rate
        for stack in stacks if recipe.weight_decay and not self.global_step else ():
            stack.move_origin_to_zero()
        optimizer: torch.optim.Optimizer
        if recipe.optimizer == "soap":
            from seqtheory.training.soap import SOAP  # Its library takes a while to import.

            optimizer = SOAP(stacks[0], recipe.learning_rate, recipe.weight_decay)
        else:
            offsets = [stack.offset for stack in stacks]
            settings: dict[str, Any] = ADAM | {"weight_decay": recipe.weight_decay, "fused": not self._scales_loss}
            optimizer = torch.optim.AdamW(offsets, recipe.learning_rate, **settings)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: schedule(step, recipe.steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    @property
    def _scales_loss(self) -> bool:
        """In float16, Lightning scales the loss, and skips a step whose gradient overflows."""
        return getattr(self.trainer.precision_plugin, "scaler", None) is not None

    def on_after_backward(self) -> None:
        if self.recipe.optimizer == "soap":
            self.trainer.optimizers[0].share_gradient()  # type: ignore[attr-defined]

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        for record, losses in self._losses.items():
            self._retire_broken(record, losses)
            if self.objective.is_exact:
                record.keep_if_better(self.global_step, losses)
        self._note(self.global_step, self._losses)
        if not any(record.is_alive for record in self.records):
            self.trainer.should_stop = True

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        """Unless the user clips, each member's gradient is scaled to unit length.

        That clips an exploding gradient, and keeps the steps from shrinking as the loss falls by decades.
        """
        if gradient_clip_val is not None:
            super().configure_gradient_clipping(optimizer, gradient_clip_val, gradient_clip_algorithm)
            return
        for gradient in map(_gradient, self._losses):
            gradient /= gradient.abs().amax(1, keepdim=True).clamp_min(TINY)
            gradient /= torch.linalg.vector_norm(gradient, dim=1, keepdim=True).clamp_min(1)

    def _retire_broken(self, record: Progress, losses: Tensor) -> None:
        """A member whose loss or gradient is not finite has diverged, unless a milder loss can lead it back."""
        gradient, milder = _gradient(record), self.objective.fallback
        broken = _broken(losses, gradient.new_zeros(len(gradient), 1) if self._scales_loss else gradient)
        if milder and broken - record.diverged.keys():
            with torch.enable_grad():
                mild = milder.losses(record.stack, self._batch)
                (slope,) = torch.autograd.grad(mild.sum(), record.stack.offset)
            losses, members = losses.clone(), sorted(broken)
            losses[members], gradient[members] = mild.detach()[members], slope[members]
            broken = _broken(losses, gradient)
        record.retire(broken, self.global_step, losses, gradient)


def _gradient(record: Progress) -> Tensor:
    assert record.stack.offset.grad is not None
    return record.stack.offset.grad


def _broken(losses: Tensor, gradient: Tensor) -> set[int]:
    return {member for member, total in enumerate((losses + gradient.sum(1)).tolist()) if not math.isfinite(total)}
