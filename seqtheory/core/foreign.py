"""Torch modules that were not written for seqtheory. Each is run on a small input, to learn what it needs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

PROBE_BATCH, PROBE_STEPS = 2, 16  # More than one of each, which a `squeeze` would drop; few enough to cost nothing.
REPEATS = 16  # A module that refuses so few steps may work in chunks. It gets 256, the usual training length.


def probe(inputs: int, domains: tuple[str, ...]) -> Tensor:
    """A fixed input within (0, 1), where a logarithm or a look-up of tokens is defined too."""
    shape = (PROBE_BATCH, inputs) if "static" in domains else (PROBE_BATCH, PROBE_STEPS, inputs)
    return torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def adapted(build: Callable[[], nn.Module], x: Tensor) -> nn.Module:
    """`build()` as a map from float64 to float64. It is converted, unless it runs only in its own precision."""
    other, module = _materialised(build(), x), _materialised(build(), x)  # A run may leave a cache in `other`.
    widened = {name: tensor.double() for name, tensor in _tensors(other).items() if tensor.is_floating_point()}
    y = output(other, widened, x)
    if y is None and (y := output(other, {}, x.to(_input_dtype(other)))) is not None:
        module.register_forward_pre_hook(_narrow_input)
    else:
        module.double()
    if y is not None and y.dtype != torch.float64:
        module.register_forward_hook(_widen_output)
    return module


def keeps_own_precision(module: nn.Module) -> bool:
    """Whether `adapted` left the module's tensors in their own dtypes."""
    return _narrow_input in module._forward_pre_hooks.values()


def epsilon(module: nn.Module, x: Tensor) -> float:
    """The machine epsilon of the coarsest floating-point tensor that the forward pass makes."""
    with _Coarsest() as coarsest:
        output(module, {}, x)
    return coarsest.epsilon


class _Coarsest(TorchFunctionMode):
    epsilon = torch.finfo(torch.float64).eps

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and (result.is_floating_point() or result.is_complex()):
            self.epsilon = max(self.epsilon, torch.finfo(result.dtype).eps)
        return result


def output(module: nn.Module, tensors: dict[str, Tensor], x: Tensor) -> Tensor | None:
    """The output with `tensors` in place of the module's own. None if it fails, as one of a fixed length may."""
    for repeats in (1, REPEATS):
        with suppress(Exception), torch.no_grad():  # A real fault shows on the real input.
            y = torch.func.functional_call(module.eval(), tensors, torch.cat([x] * repeats, -2))
            return y if isinstance(y, Tensor) else None
    return None


def _materialised(module: nn.Module, x: Tensor) -> nn.Module:
    """A lazy layer draws its weights on its first input."""
    if any(map(nn.parameter.is_lazy, _tensors(module).values())):
        with torch.no_grad():
            module.eval()(x.to(_input_dtype(module)))
        module.train()
    return module


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _input_dtype(module: nn.Module) -> torch.dtype:
    dtypes = (tensor.dtype for tensor in _tensors(module).values() if tensor.is_floating_point())
    return next(dtypes, torch.get_default_dtype())


def _narrow_input(module: nn.Module, args: tuple[Tensor, ...]) -> Tensor:
    return args[0].to(_input_dtype(module))


def _widen_output(module: nn.Module, args: tuple[Tensor, ...], y: Tensor) -> Tensor:
    return y.double()
