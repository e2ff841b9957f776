"""Makes a compiled forward and backward pass into one differentiable torch operation."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from seqtheory.numerics.arrays import Array

Forward = Callable[..., Sequence[Array]]
"""From the inputs' arrays to the output, followed by whatever the backward pass needs."""

Backward = Callable[..., Sequence[Array]]
"""From the inputs' arrays, the results of the forward pass and the output's gradient, to each input's gradient."""


def is_compilable(x: Tensor, weight: Tensor) -> bool:
    """Whether the compiled passes can take the input `x` of a module that holds `weight`. No export can trace them."""
    if torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting():
        return False
    return x.device.type == "cpu" and x.dtype == weight.dtype and x.dtype in (torch.float32, torch.float64)


def differentiable(forward: Forward, backward: Backward, *inputs: Tensor) -> Tensor:
    """The output of `forward`, through which gradients flow by `backward`."""
    return _Compiled.apply(forward, backward, *(tensor.contiguous() for tensor in inputs))


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Forward, backward: Backward, *inputs: Tensor) -> Tensor:
        results = [torch.from_numpy(array) for array in forward(*(tensor.detach().numpy() for tensor in inputs))]
        ctx.save_for_backward(*inputs, *results)
        ctx.pass_back = backward
        return results[0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        arrays = (tensor.detach().numpy() for tensor in (*ctx.saved_tensors, gradient.contiguous()))
        return None, None, *map(torch.from_numpy, ctx.pass_back(*arrays))
