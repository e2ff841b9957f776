"""What a module may tell the trainer through its attributes; docs/training.md lists them.

Any module can be trained, and may use these names for its own ends. So a hint is taken only in its documented form,
and one that replaces the forward pass only if it agrees with the forward pass.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from seqtheory.core import foreign
from seqtheory.training.tensors import convolve

AGREEMENT = 1e-4  # Relative: far above float32's rounding, and far below the difference between two maps.


@dataclass(frozen=True)
class Hints:
    """Scaling the tensors in `readin` scales the input, and those in `readout` the output."""

    readin: set[str]
    readout: set[str]
    strides: dict[str, float]
    vectorises: bool
    single_precision: bool
    impulse_response: bool
    impulse_responses: bool


def hints_of(module: Any, x: Tensor) -> Hints:
    """The hints that hold for `module`. `x` is a small input, on which another author's hints are tried."""
    module.train()
    trained = {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}
    stacked = {name: tensor[None] for name, tensor in trained.items()}
    is_all_trained = len(trained) == len([*module.parameters(), *module.buffers()])  # Seeds would share the rest.

    def has_method(name: str) -> bool:
        return callable(getattr(module, name, None))

    def holds(output: Callable[[], Tensor]) -> bool:
        return type(module).__module__.startswith("seqtheory.") or _agrees(output, module, x)

    def vectorised() -> Tensor:
        return torch.vmap(lambda tensors: foreign.caller(module)(tensors, x))(stacked)[0]

    def by_kernel() -> Tensor:
        return convolve(module.impulse_response(x.shape[1]).double(), x)

    def by_kernels() -> Tensor:
        return convolve(module.impulse_responses(x.shape[1], **stacked)[0].double(), x)

    strides = getattr(module, "strides", None)
    strides = strides if isinstance(strides, Mapping) else {}
    return Hints(
        readin=_names(getattr(module, "readin", None), trained),
        readout=_names(getattr(module, "readout", None), trained),
        strides={name: strides[name] for name in trained if isinstance(strides.get(name), Real)},
        vectorises=getattr(module, "vectorises", None) is True and is_all_trained and holds(vectorised),
        single_precision=getattr(module, "single_precision", None) is True,
        impulse_response=has_method("impulse_response") and holds(by_kernel),
        impulse_responses=has_method("impulse_responses") and holds(by_kernels),
    )


def _names(hint: Any, trained: Mapping[str, Tensor]) -> set[str]:
    if isinstance(hint, tuple | list | set) and all(isinstance(name, str) and name in trained for name in hint):
        return set(hint)
    return set()


def _agrees(output: Callable[[], Tensor], module: nn.Module, x: Tensor) -> bool:
    with suppress(Exception), torch.no_grad():  # An attribute that means something else may fail in any way.
        claimed, true = output(), module(x)
        return claimed.shape == true.shape and bool((claimed - true).norm() <= AGREEMENT * true.norm())
    return False
