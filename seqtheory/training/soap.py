"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradient covariances."""

from collections.abc import Callable
from typing import Any

import pytorch_optimizer
import torch
from torch import Tensor

from seqtheory.training.stack import Stack

SETTINGS: dict[str, Any] = {
    "betas": (0.95, 0.99),  # The authors' momentum, and the second moment that Adam has here.
    "eps": 1e-10,
    "precondition_frequency": 10,  # The authors': steps between two updates of the bases.
    "max_precondition_dim": 1024,  # A longer side would cost more to rotate than the step's own passes.
}
ROUNDING = 1e-12  # Relative to the largest entry: a gradient below it is what a convolution by FFT leaves of zero.


class SOAP(pytorch_optimizer.SOAP):
    """Moves the one member of a stack. The library sees each of its tensors as a matrix of its own."""

    def __init__(self, stack: Stack, learning_rate: float, weight_decay: float) -> None:
        self.stack = stack
        matrices = self._matrices(stack.offset.detach())
        super().__init__(matrices, learning_rate, weight_decay=weight_decay, **SETTINGS)
        self.param_groups[0]["reached"] = torch.zeros_like(stack.offset, dtype=torch.bool)

    def _matrices(self, rows: Tensor) -> list[Tensor]:
        shapes = (shape for shape, _ in self.stack.layout.values())
        parts = zip(self.stack.split(rows[0]), shapes, strict=False)
        return [part.view(shape[0], -1) if len(shape) > 1 else part for part, shape in parts if part.numel()]

    def share_gradient(self) -> None:
        """Give each matrix its view of the stack's gradient."""
        assert self.stack.offset.grad is not None
        for matrix, gradient in zip(
            self.param_groups[0]["params"], self._matrices(self.stack.offset.grad), strict=True
        ):
            matrix.grad = gradient

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.stack.offset.grad = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """A rotation would spread the step over weights that no gradient has ever reached, so those are held."""
        loss = closure() if closure else None
        offset, group = self.stack.offset, self.param_groups[0]
        assert offset.grad is not None
        size, before = offset.grad.abs(), offset.detach().clone()
        group["reached"] = group["reached"].to(size.device) | (size > ROUNDING * size.max())
        super().step()
        offset.detach().copy_(torch.where(group["reached"], offset.detach(), before))
        return loss
