"""A private copy of a user's torch module, as a map from (batch, time, inputs) to (batch, time, outputs) in float64."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqtheory.core import foreign
from seqtheory.core.errors import InputError
from seqtheory.core.stepping import can_step
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices

CALL_STEPS = 2**16  # in one call: enough runs for a loop in Python to be quick, and 64 MB for a layer of 128 units
AXES = {
    "batch_first": ("batch", "time", "channels"),
    "time_first": ("time", "batch", "channels"),
    "channels_first": ("batch", "channels", "time"),
}
"""By layout, the order of the axes of a module's input and of its output."""


class Misshapen(ValueError):
    """The module ran, and gave no sequence as long as its input."""


class SharedWeights(InputError):
    """The copy of a module reaches the original's tensors. No other way of calling it would help."""


class Reading(NamedTuple):
    """One way to call a module. With `tokens` it takes the index of each one-hot input, and so has no channels."""

    layout: str
    inputs: int
    tokens: bool = False

    def __str__(self) -> str:
        axes = [str(self.inputs) if axis == "channels" else axis for axis in AXES[self.layout]]
        return f"tokens ({', '.join(axes[:2])})" if self.tokens else f"({', '.join(axes)})"


class Adapter(nn.Module):
    """`inner`, called as `reading` says, with inputs of `dtype`."""

    def __init__(self, inner: nn.Module, reading: Reading, dtype: torch.dtype) -> None:
        super().__init__()
        self.inner, self.reading, self.dtype = inner, reading, dtype

    def train(self, mode: bool = True) -> Self:
        """`inner` stays in evaluation mode."""
        return self

    def forward(self, x: Tensor, is_trial: bool = False) -> Tensor:
        """In a trial the input is long, so that no final state of a recurrent layer passes for a sequence."""
        order = [AXES["batch_first"].index(axis) for axis in AXES[self.reading.layout]]  # Each is its own inverse.
        arranged = x.permute(order)
        result = self.inner(self.converted(arranged))
        first, *others = result if isinstance(result, tuple | list) and result else [getattr(result, "logits", result)]
        if not (isinstance(first, Tensor) and first.is_floating_point()):
            raise Misshapen(f"it returns {getattr(first, 'dtype', type(first).__name__)}, which is no tensor of floats")
        y = _as_sequence(first, arranged, order)
        if y is None:
            given = tuple(arranged.shape[: 2 if self.reading.tokens else 3])
            raise Misshapen(f"an input of shape {given} gives {tuple(first.shape)}, which has not one output a step")
        tensors = (other for other in others if isinstance(other, Tensor))
        if is_trial and any(_as_sequence(other, arranged, order) is not None for other in tensors):
            raise Misshapen("it returns several sequences, of which any may be the output")
        return y.double()

    def converted(self, x: Tensor) -> Tensor:
        """A copy, since a layer may work in place."""
        return x.argmax(-1) if self.reading.tokens else x.to(self.dtype, copy=True).contiguous()

    def run(self, x: Array) -> Array:
        """The forward pass on arrays, in bounded batches."""
        runs = max(2, CALL_STEPS // x.shape[1])
        with torch.no_grad():
            parts = [self(torch.tensor(np.ascontiguousarray(x[some], float))) for some in slices(len(x), runs)]
        return torch.cat(parts).numpy()


class SteppedAdapter(Adapter):
    """For an `inner` with `step(state, x)`."""

    def step(self, state: Tensor | None, x: Tensor) -> tuple[Tensor, Any]:
        """A state that is no float tensor is passed on as it is, for the contracts to refuse."""
        inner: Any = self.inner
        y, state = inner.step(_cast(state, self.dtype), self.converted(x))
        return y.reshape(len(x), -1).double(), _cast(state, torch.float64)


def _cast(state: Any, dtype: torch.dtype) -> Any:
    return state.to(dtype) if isinstance(state, Tensor) and state.is_floating_point() else state


def _as_sequence(y: Tensor, x: Tensor, order: list[int]) -> Tensor | None:
    """`y` as (batch, time, outputs), if it is laid out as `x` is. A single output may have been squeezed away."""
    scalar = [1 if axis == 2 else size for axis, size in zip(order, x.shape, strict=True)]
    if y.ndim < 3 and [*y.squeeze().shape] == [size for size in scalar if size > 1]:
        y = y.reshape(scalar)
    fits = y.ndim == 3 and y.permute(order).shape[:2] == x.permute(order).shape[:2]
    return y.permute(order) if fits else None


def adapter(inner: nn.Module, reading: Reading, dtype: torch.dtype) -> Adapter:
    """It can be stepped if `inner` can."""
    return (SteppedAdapter if can_step(inner) else Adapter)(inner, reading, dtype)


def private_copy(module: nn.Module) -> nn.Module:
    """A copy on the CPU, in evaluation mode, and without gradients. `module` is only read."""
    name = type(module).__name__
    if any(map(nn.parameter.is_lazy, _tensors(module))):
        raise InputError(f"{name} has lazy layers that have no weights yet. Run it once first.")
    # Torch refuses to copy a tensor that has a history, such as a kept state, or the weight under `weight_norm`.
    kept = (each for layer in module.modules() for value in vars(layer).values() for each in _flat(value))
    memo = {id(tensor): tensor.detach().clone() for tensor in kept if not tensor.is_leaf}
    try:
        copied = copy.deepcopy(module, memo).cpu()
    except Exception as error:
        raise InputError(f"{name} cannot be copied to the CPU ({type(error).__name__}: {error}).") from error
    with suppress(NotImplementedError):  # An exported program keeps the mode in which it was exported.
        copied.eval()
    for parameter in copied.parameters():
        parameter.requires_grad_(False)
    return copied


@contextmanager
def apart_from(module: nn.Module) -> Iterator[None]:
    """Inside, a use of the module's own tensors raises InputError before it can change them."""
    with _Watch(module):
        yield


class _Watch(TorchFunctionMode):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.name, self.watched = type(module).__name__, {id(tensor) for tensor in _tensors(module)}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(id(tensor) in self.watched for tensor in _flat([args, kwargs])):
            raise SharedWeights(
                f"A copy of {self.name} still uses the original's weights, through a lambda, a hook or a global "
                "variable. Let forward reach them through self."
            )
        return function(*args, **(kwargs or {}))


def _tensors(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]


def _flat(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _flat(item)


def widened(original: nn.Module, reading: Reading, x: Array) -> Adapter:
    """A copy in float64, unless that fails on `x` or computes another map. Then it is in its own precision.

    Attention does the latter, silently, under a float32 mask. Torch picks other kernels where gradients are wanted.
    """
    dtype = foreign.input_dtype(original)
    own, wide = (adapter(private_copy(original), reading, each) for each in (dtype, torch.float64))
    true = torch.tensor(own.run(x))
    try:
        outputs = [torch.tensor(wide.double().run(x))]
    except Exception:  # It makes tensors of its own precision as it runs.
        return own
    with suppress(RuntimeError):  # It is not differentiable.
        outputs.append(wide(torch.tensor(x, requires_grad=True)).detach())
    return own if any(foreign.differ(true, y, torch.finfo(dtype).eps ** foreign.DIGITS) for y in outputs) else wide
