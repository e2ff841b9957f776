"""A model: an architecture at a budget, with weights."""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from seqtheory.core.architecture import LOGITS, Architecture, Budget, builds_own_module
from seqtheory.core.errors import InputError
from seqtheory.core.rounding import Rounded, without_bits, without_grid
from seqtheory.core.stepping import can_step, with_hooks
from seqtheory.core.target import Signature, Units
from seqtheory.numerics.arrays import Array, Arrays

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, eq=False)
class Model:
    """What a norm measures and a store saves. With `units`, it takes and gives the user's units."""

    architecture: Architecture
    budget: Budget
    signature: Signature
    weights: Arrays
    units: Units | None = None

    @property
    def unrounded(self) -> "Model":
        """The model as it was fitted, before `budget.bits` rounded its state."""
        if not isinstance(self.architecture, Rounded):
            return self
        base, budget = self.architecture.base, without_bits(self.budget)
        return replace(self, architecture=base, budget=budget, weights=without_grid(self.weights))

    @property
    def _foreign(self) -> "torch.nn.Module | None":
        """A plugin's module as it is built. None for a built-in one, and where there is only `predict` on arrays."""
        with suppress(NotImplementedError):
            if not builds_own_module(self.architecture):
                return self.architecture.initial(self.budget, self.signature, 0)
        return None

    @property
    def parameters(self) -> int:
        """The architecture's `count`. By default, a plugin's module that has nn.Parameters counts only those."""
        if self.unrounded is not self:
            return self.unrounded.parameters
        weights, is_default = self.weights, type(self.architecture).count is Architecture.count
        if is_default and (module := self._foreign) is not None and (counted := dict(module.named_parameters())):
            others = module.state_dict().keys() - counted.keys()
            weights = {name: array for name, array in weights.items() if name not in others}
        return int(self.architecture.count(self.budget, weights))

    @property
    def diverged(self) -> str | None:
        """Which weight is not finite, if any. One that is built so, such as a mask of -inf, is as it should be."""
        for name in (name for name, array in self.weights.items() if not np.isfinite(array).all()):
            built = None if (module := self._foreign) is None else module.state_dict().get(name)
            if built is None or built.isfinite().all():
                return f"{name} is not finite"
        return None

    @cached_property
    def epsilon(self) -> float:
        """The machine epsilon of the coarsest precision that the model computes in."""
        if self.unrounded is not self:
            return self.unrounded.epsilon
        if builds_own_module(self.architecture):
            return sys.float_info.epsilon
        try:
            module = self.architecture.restore(self.budget, self.signature, self.weights)
        except NotImplementedError:  # It has no module, only `predict` on arrays.
            return sys.float_info.epsilon
        from seqtheory.core import foreign

        return foreign.epsilon(module, foreign.probe(self.signature.inputs, self.architecture.domains))

    def predict(self, x: Array) -> Array:
        """The output from rest, on arrays."""
        axes = ("points",) if "static" in self.architecture.domains else ("batch", "time")
        if x.shape[len(axes) :] != (self.signature.inputs,):
            raise InputError(f"x has shape {x.shape}; this model takes ({', '.join(axes)}, {self.signature.inputs}).")
        if self.units is None:
            return self.standardised(x)
        x_offset, x_scale, y_offset, y_scale = self.units
        return self.standardised((x - x_offset) / x_scale) * y_scale + y_offset

    def standardised(self, x: Array) -> Array:
        """The same without `units`."""
        y = self.architecture.predict(self.budget, self.signature, self.weights, x)
        return scipy.special.softmax(y, axis=-1) if LOGITS in self.weights else y

    def module(self) -> "torch.nn.Module":
        """The same map as a torch module, from float64 to float64."""
        from seqtheory.core import foreign

        module = self.architecture.restore(self.budget, self.signature, self.weights)
        if LOGITS in self.weights:
            module = with_hooks(module, None, _softmax)
        elif can_step(module) and foreign.keeps_own_precision(module):  # So that `step` takes float64 too.
            module = with_hooks(module, None, _unchanged)
        return module if self.units is None else _in_units(module, self.units)


def _in_units(module: "torch.nn.Module", units: Units) -> "torch.nn.Module":
    import torch

    for name, values in units._asdict().items():
        module.register_buffer(f"units_{name}", torch.tensor(values.copy()))
    return with_hooks(module, _standardise, _restore_units)


def _unchanged(module: Any, y: Any) -> Any:
    return y


def _softmax(module: Any, y: Any) -> Any:
    return y.softmax(-1)


def _standardise(module: Any, x: Any) -> Any:
    return (x - module.units_x_offset) / module.units_x_scale


def _restore_units(module: Any, y: Any) -> Any:
    return y * module.units_y_scale + module.units_y_offset
