"""Running a module one step at a time, with its state in the open."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


def can_step(module: Any) -> bool:
    """Whether the module has `step(state, x) -> (y, state)`.

    x is (batch, inputs) and y is (batch, outputs). The state is one real tensor (batch, numbers) that holds all that
    the architecture's `carried_state` counts, and None at rest.
    """
    return callable(getattr(module, "step", None))


def stepped(module: Any, x: "Tensor", between: Callable[["Tensor"], "Tensor"] = lambda state: state) -> "Tensor":
    """The module's output on x (batch, time, inputs) from rest. The state passes through `between` after each step."""
    import torch

    state, outputs = None, []
    for current in x.unbind(1):
        y, state = module.step(state, current)
        state = between(state)
        outputs.append(y)
    return torch.stack(outputs, 1)
