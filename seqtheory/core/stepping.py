"""Running a module one step at a time, with its state in the open."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

Hook = Callable[[Any, "Tensor"], "Tensor"]
"""A map of a module's input or output, which may read the module's buffers."""


def can_step(module: Any) -> bool:
    """Whether the module has a method `step(state, x) -> (y, state)`, with these names, since any other may differ.

    x is (batch, inputs) and y is (batch, outputs). The state is one real tensor (batch, numbers) that holds all that
    the architecture's `carried_state` counts, and None at rest.
    """
    step = getattr(module, "step", None)
    if not (inspect.ismethod(step) or isinstance(step, partial)):
        return False
    return [*inspect.signature(step).parameters][:2] == ["state", "x"]


def one_step(module: Any, state: "Tensor | None", x: "Tensor") -> tuple["Tensor", Any]:
    """The module's `step`, with its output in the precision of x, whichever the module computes in."""
    from seqtheory.core import foreign

    given = x.dtype
    if foreign.keeps_own_precision(module):
        dtype = foreign.input_dtype(module)
        state, x = None if state is None else state.to(dtype), x.to(dtype)
    y, state = module.step(state, x)
    return y.to(given), state


def stepped(module: Any, x: "Tensor", between: Callable[["Tensor"], "Tensor"] = lambda state: state) -> "Tensor":
    """The module's output on x (batch, time, inputs) from rest. The state passes through `between` after each step."""
    import torch

    state, outputs = None, []
    for current in x.unbind(1):
        y, state = one_step(module, state, current)
        state = between(state)
        outputs.append(y)
    return torch.stack(outputs, 1)


def with_hooks(module: Any, before: Hook | None, after: Hook) -> Any:
    """The module, with its input mapped by `before` and its output by `after`, in `forward` and in `step` alike."""
    if can_step(module):
        plain = copy.copy(module)  # It shares the weights. A `forward` that calls `step` must get the unmapped one.
        module.forward, module.step = plain.forward, partial(_mapped_step, plain, before, after)
    if before:
        module.register_forward_pre_hook(partial(_before_forward, before), prepend=True)
    module.register_forward_hook(partial(_after_forward, after))
    return module


def _mapped_step(module: Any, before: Hook | None, after: Hook, state: Any, x: "Tensor") -> tuple["Tensor", Any]:
    y, state = one_step(module, state, before(module, x) if before else x)
    return after(module, y), state


def _before_forward(hook: Hook, module: Any, args: tuple[Any, ...]) -> "Tensor":
    return hook(module, args[0])


def _after_forward(hook: Hook, module: Any, args: tuple[Any, ...], y: "Tensor") -> "Tensor":
    return hook(module, y)
