"""Models of one shape, whose trainable tensors are the rows of one matrix."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqtheory.core import foreign
from seqtheory.core.architecture import TIED
from seqtheory.numerics.arrays import Arrays
from seqtheory.training.hints import Hints
from seqtheory.training.tensors import convolve

FULL_STEP_FAN_IN = 16  # A rule of thumb: the widest matrix that moves at the full learning rate.
CUDNN_STEPS = 2**16 - 1  # cuDNN refuses a longer recurrence, as a recording's validation run may be.
VECTOR = 16
"""Rows are padded to a multiple of this. Vector instructions round unlike the scalar ones that finish a tensor, so
without padding a member's rounding would depend on its place in the stack."""


class Scales(NamedTuple):
    """The typical sizes of a target's inputs and outputs."""

    x: float
    y: float


class Stack(nn.Module):
    """Member i has the weights origin[i] + stride * offset[i], and the optimiser moves `offset`.

    A matrix that sums n > 16 inputs has stride sqrt(16 / n), so that one learning rate suits every width. Members
    map x / `scales.x` to y / `scales.y`, both powers of two; `weights` undoes that exactly.
    """

    origin: Tensor
    stride: Tensor

    def __init__(self, modules: Sequence[nn.Module], hints: Hints, scales: Scales, allow_single: bool) -> None:
        super().__init__()
        model = modules[0]
        trained = {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad}
        if not trained:
            raise ValueError(f"{type(model).__name__} has no tensor to train")
        self.layout = {name: (tensor.shape, tensor.is_complex()) for name, tensor in trained.items()}
        self.sizes = [_reals(tensor).numel() for tensor in trained.values()]
        self.padding = -sum(self.sizes) % VECTOR
        self.hints = hints
        self.scales = Scales(
            _power_of_two(scales.x) if hints.readin else 1.0, _power_of_two(scales.y) if hints.readout else 1.0
        )
        self.gains = dict.fromkeys(trained, 1.0)
        for name in hints.readin:
            self.gains[name] /= self.scales.x
        for name in hints.readout:
            self.gains[name] *= self.scales.y
        self.dtype = torch.float32 if allow_single and hints.single_precision else torch.float64
        self.own_dtypes = {name: tensor.dtype for name, tensor in trained.items() if foreign.keeps_own_precision(model)}
        origin = torch.stack([self.row(dict(module.named_parameters())) for module in modules])
        self.register_buffer("origin", origin)
        strides = {name: hints.strides.get(name, 1) * _stride(tensor) for name, tensor in trained.items()}
        self.register_buffer("stride", self.row(strides))
        self.offset = nn.Parameter(torch.zeros_like(origin))
        self.caller = _Caller(model.requires_grad_(False).train())
        self.call = foreign.caller(self.caller)

    def row(self, tensors: dict[str, Any]) -> Tensor:
        """A module's trained tensors, end to end."""
        row = torch.cat([_reals(tensors[name].detach()).flatten().double() for name in self.layout])
        return nn.functional.pad(row, (0, self.padding))

    def split(self, rows: Tensor) -> Sequence[Tensor]:
        """Views of the columns of each tensor, and last of the padding."""
        return rows.split([*self.sizes, self.padding], -1)

    def keep_units(self) -> None:
        """Take the modules' weights to approximate the target itself, not the target at unit size."""
        for origin in self.origin:
            origin.copy_(self.row({name: tensor / self.gains[name] for name, tensor in self.named(origin).items()}))

    def in_strides(self, rows: Tensor) -> Tensor:
        """Weights in the units of `offset`. The padding is zero."""
        return (rows / self.stride).where(self.stride != 0, 0)

    def move_origin_to_zero(self) -> None:
        """Hold the weights in `offset` itself, so that an optimiser's weight decay pulls them to zero."""
        self.offset.detach().copy_(self.in_strides(self.origin))
        self.origin.zero_()

    def narrow(self) -> None:
        """Compute in float32, whatever the module's hints say."""
        self.dtype = torch.float32
        self.caller.model._apply(lambda tensor: tensor.float() if tensor.dtype == torch.float64 else tensor)

    def named(self, rows: Tensor) -> dict[str, Tensor]:
        """Rows (..., size) cut into the module's tensors (..., *shape)."""
        tensors = {}
        for (name, (shape, is_complex)), part in zip(self.layout.items(), self.split(rows)[:-1], strict=True):
            values = torch.complex(part[..., 0::2], part[..., 1::2]) if is_complex else part
            values = values.reshape(rows.shape[:-1] + shape)
            tensors[name] = values.to(self.own_dtypes[name]) if self.own_dtypes else values
        return tensors

    def rows(self, offset: Tensor) -> Tensor:
        """The members' weights at `offset`."""
        return torch.addcmul(self.origin, self.stride, offset)

    def map(self, function: Callable[..., Tensor], *arguments: Tensor) -> Tensor:
        """function(model, *arguments) for each member. Arguments and result have the members on their first axis."""

        def call(tensors: dict[str, Tensor], *own: Tensor) -> Tensor:
            return self.call({f"model.{name}": tensor for name, tensor in tensors.items()}, function, *own)

        rows = self.rows(self.offset).to(self.dtype)
        with nullcontext() if rows.is_cpu else rows.device:  # Where a plain `torch.zeros(...)` in the module goes.
            if self.hints.vectorises:
                return torch.vmap(call)(self.named(rows), *arguments)
            return call(self.named(rows.squeeze(0)), *(argument[0] for argument in arguments))[None]

    def respond(self, x: Tensor) -> Tensor:
        """Each member's output for its own batch of inputs."""
        if self.hints.impulse_response:
            return self.map(lambda member, x: convolve(member.impulse_response(x.shape[1]).to(x.dtype), x), x)
        is_too_long = x.is_cuda and x.shape[-2] > CUDNN_STEPS
        with torch.backends.cudnn.flags(enabled=False) if is_too_long else nullcontext():
            return self.map(lambda member, x: member(x), x)

    def kernels(self, lags: int, inputs: int) -> Tensor:
        """The kernels (members, lags, outputs, inputs) of members that are convolutions."""
        model: Any = self.caller.model
        if self.hints.impulse_responses:
            return model.impulse_responses(lags, **self.named(self.rows(self.offset).to(self.dtype)))
        if self.hints.impulse_response:
            return self.map(lambda member: member.impulse_response(lags))
        impulses = self.origin.new_zeros(inputs, lags, inputs, dtype=self.dtype)
        impulses[:, 0].fill_diagonal_(1)
        return self.map(lambda member: member(impulses).permute(1, 2, 0))

    def weights(self, offset: Tensor) -> list[Arrays]:
        """Each member's state_dict at `offset`, as arrays."""
        model, members = self.caller.model, []
        aliases = dict(model.named_parameters(remove_duplicate=False)).keys() - dict(model.named_parameters())
        notes = {TIED + name: np.empty(0) for name in sorted(aliases)}
        for row in self.rows(offset.detach()):
            for name, tensor in self.named(row).items():
                model.get_parameter(name).copy_(tensor * self.gains[name])
            members.append({name: _array(tensor) for name, tensor in model.state_dict().items()} | notes)
        return members


class _Caller(nn.Module):
    """Lets `functional_call` reach any method of a model."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, function: Callable[..., Tensor], *arguments: Tensor) -> Tensor:
        return function(self.model, *arguments)


def _array(tensor: Tensor) -> Any:
    return (tensor.double() if tensor.is_floating_point() else tensor).cpu().numpy().copy()


def _power_of_two(size: float) -> float:
    return 2.0 ** round(math.log2(size)) if 0 < size < math.inf else 1.0


def _reals(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _stride(tensor: Tensor) -> Tensor:
    stride = math.sqrt(min(1.0, FULL_STEP_FAN_IN / tensor.shape[-1])) if tensor.ndim > 1 else 1.0
    return torch.full_like(tensor, stride * (1 + 1j) if tensor.is_complex() else stride)
