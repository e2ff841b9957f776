"""Weights that no training sequence reaches, such as a tap beyond its length. They start at zero.

Left at their random values they would never be trained, and would add noise to the output on any longer sequence.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from seqtheory.training.stack import Stack

DRAWS = 16  # A ReLU that is off by chance is on again after about every second draw.
NUDGE = 0.1  # Opens a gate that starts at zero, and is too small to make most models overflow.
ROUNDING = 1e-12  # Relative: what a convolution by FFT leaves in float64, where a sum would give exactly zero.


def zero_unreached(stack: Stack, outputs: Callable[[Stack], Tensor], another_start: Callable[[], nn.Module]) -> None:
    """Zero each initial weight that is random, and that `outputs` does not depend on, whatever the other weights are.

    That leaves the loss and its gradient as they were, at every step.
    """
    start, rng = stack.origin, torch.Generator().manual_seed(0)
    unreached = stack.stride.ne(0).expand_as(start)
    stack.eval()
    for _ in range(DRAWS):
        unreached = unreached & _has_no_gradient(stack, outputs, rng)
        if not unreached.any():
            break
        signs, nudges = torch.randn((2, start.shape[1]), generator=rng, dtype=start.dtype)
        stack.origin = start * signs.sign() + NUDGE * stack.stride * nudges
    else:
        is_random = start != stack.row(dict(another_start().named_parameters()))
        start = start.masked_fill(_without_effect(stack, outputs, unreached & is_random), 0)
    stack.origin = start
    stack.train()


def _has_no_gradient(stack: Stack, outputs: Callable[[Stack], Tensor], rng: torch.Generator) -> Tensor:
    with torch.enable_grad():
        y = outputs(stack)
        mixture = torch.randn(y.shape[1:], generator=rng, dtype=y.dtype)
        (gradient,) = torch.autograd.grad(y, stack.offset, mixture.expand_as(y))
    sizes = stack.split(gradient.abs())
    return torch.cat([size <= ROUNDING * size.amax(1, keepdim=True) for size in sizes if size.numel()], 1)


@torch.no_grad()
def _without_effect(stack: Stack, outputs: Callable[[Stack], Tensor], candidates: Tensor) -> Tensor:
    """The candidates in each tensor where zeroing them changes nothing. A threshold has no gradient, yet matters."""
    y, confirmed = outputs(stack).flatten(1), candidates.clone()
    for weights, own in zip(stack.split(stack.origin), stack.split(confirmed), strict=True):
        if own.any():
            before = weights.clone()
            weights[own] = 0
            change = (outputs(stack).flatten(1) - y).norm(dim=1)
            own &= (change <= ROUNDING * y.norm(dim=1))[:, None]
            weights.copy_(before)
    return confirmed
