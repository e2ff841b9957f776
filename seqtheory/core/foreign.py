"""Torch modules that were not written for seqtheory. Each is run on a small input, to learn what it needs."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqtheory.core.errors import InputError

PROBE_BATCH, PROBE_STEPS = 2, 16  # More than one of each, which a `squeeze` would drop; few enough to cost nothing.
REPEATS = 16  # A module that refuses so few steps may work in chunks. It gets 256, the usual training length.
NUDGE = 0.5  # Of a usual weight, 1 / sqrt(fan-in): opens a gate that starts at zero, and overflows in few models.
DIGITS = 2 / 3  # The share that must agree: 2e-5 in float32, where rounding leaves 5e-7 and a lost mask 5e-3.
MODES = ((False, False), (False, True), (True, True))  # (training, gradients): torch picks other kernels for each.


class Precision(NamedTuple):
    """Whether a module stays in its own precision, and whether its output must be cast to float64."""

    is_own: bool
    widens: bool


def probe(inputs: int, domains: tuple[str, ...]) -> Tensor:
    """A fixed input within (0, 1), where a logarithm or a look-up of tokens is defined too."""
    shape = (PROBE_BATCH, inputs) if "static" in domains else (PROBE_BATCH, PROBE_STEPS, inputs)
    return torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@torch.inference_mode(False)  # So gradients are on, whoever asks first.
def precision(build: Callable[[], nn.Module], x: Tensor) -> Precision:
    """A module is converted to float64, unless it then fails, or computes another map than in its own precision.

    Attention does the latter, silently, when its queries are float64 and its mask is float32.
    """
    own, converted = _materialised(build(), x), _materialised(build(), x)  # A run may leave a cache behind.
    tensors, dtype, widens = _nudged(own), input_dtype(own), False
    widened = {name: tensor.double() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()}
    for mode in MODES:
        true, y = output(own, tensors, x.to(dtype), *mode), output(converted, widened, x, *mode)
        if true is not None and (y is None or differ(true, y, torch.finfo(dtype).eps ** DIGITS)):
            return Precision(is_own=True, widens=True)
        widens |= y is not None and y.dtype != torch.float64
    return Precision(is_own=False, widens=widens)


def _nudged(module: nn.Module) -> dict[str, Tensor]:
    """The module's tensors, with each trained entry moved away from zero."""
    tensors, rng = _tensors(module), torch.Generator().manual_seed(0)
    for name, tensor in module.named_parameters():
        if tensor.requires_grad and tensor.is_floating_point() and tensor.numel():
            step = NUDGE * torch.rand(tensor.shape, generator=rng) / math.sqrt(torch.atleast_1d(tensor)[0].numel())
            tensors[name] = tensor + step.to(tensor).copysign(tensor)
    return tensors


def differ(true: Tensor, y: Tensor, tolerance: float) -> bool:
    """Whether `y` misses a finite `true` by more than this share of its norm."""
    return bool(true.isfinite().all()) and not (y.shape == true.shape and (y - true).norm() <= tolerance * true.norm())


def adapted(module: nn.Module, precision: Precision, x: Tensor) -> nn.Module:
    """`module` as a map from float64 to float64."""
    _materialised(module, x)
    if precision.is_own:
        module.register_forward_pre_hook(_narrow_input)
    else:
        module.double()
    if precision.widens:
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


def output(
    module: nn.Module, tensors: dict[str, Tensor], x: Tensor, training: bool = False, gradients: bool = False
) -> Tensor | None:
    """The output with copies of `tensors` in place of the module's own. None if it fails, as a fixed length may."""
    module.train(training)
    for repeats in (1, REPEATS):
        try:
            with torch.random.fork_rng(devices=[]), torch.set_grad_enabled(gradients):
                torch.default_generator.manual_seed(0)
                copies = {name: tensor.clone() for name, tensor in tensors.items()}
                y = caller(module)(copies, torch.cat([x] * repeats, -2))
        except Exception:  # A real fault shows on the real input.
            continue
        if not isinstance(y, Tensor):
            raise InputError(f"{type(module).__name__}.forward returns a {type(y).__name__}. Return one tensor.")
        return y.detach()
    return None


def caller(module: nn.Module) -> Callable[..., Any]:
    """`functional_call` on `module`. Torch's own tying swaps a layer with two names twice, and never swaps it back."""
    names = {id(tensor): name for name, tensor in _tensors(module).items()}
    places = {
        place: names[id(tensor)]
        for prefix, layer in module.named_modules()
        for members in (layer.named_parameters, layer.named_buffers)
        for place, tensor in members(prefix, recurse=False, remove_duplicate=False)
    }

    def call(tensors: dict[str, Tensor], *arguments: Any) -> Any:
        placed = {place: tensors[name] for place, name in places.items() if name in tensors}
        return torch.func.functional_call(module, placed, arguments, tie_weights=False)

    return call


def _materialised(module: nn.Module, x: Tensor) -> nn.Module:
    """A lazy layer draws its weights on its first input."""
    if any(map(nn.parameter.is_lazy, _tensors(module).values())):
        with torch.no_grad():
            module.eval()(x.to(input_dtype(module)))
        module.train()
    return module


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def input_dtype(module: nn.Module) -> torch.dtype:
    """That of the module's first floating-point tensor."""
    dtypes = (tensor.dtype for tensor in _tensors(module).values() if tensor.is_floating_point())
    return next(dtypes, torch.get_default_dtype())


def _narrow_input(module: nn.Module, args: tuple[Tensor, ...]) -> Tensor:
    return args[0].to(input_dtype(module))


def _widen_output(module: nn.Module, args: tuple[Tensor, ...], y: Tensor) -> Tensor:
    return y.double()
