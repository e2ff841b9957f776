"""Recurrences that are linear in their state and gated by their input, each as a residual stack or as a bare layer."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from seqtheory.core.architecture import Architecture, Axis, Budget, State
from seqtheory.core.component import Count, Natural
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Details
from seqtheory.core.target import Horizon, Signature, Target
from seqtheory.families.selective.sizes import Layer, MambaLayer, MatrixLayer, MinGRULayer
from seqtheory.numerics.arrays import Arrays

if TYPE_CHECKING:
    import torch

TAPS = 4  # Of the short convolution in a stack, as published.
STATE_SIZE = 16  # Mamba's, as published.
MAX_NUMBERS = 10**8  # Of parameters or states: several GB in float64, with the optimiser's copies or a batch.


@dataclass(frozen=True)
class Selective(Architecture, ABC):
    """`depth` residual blocks of `width` channels; or, if `bare`, one layer and a linear readout.

    `taps` is the length of the short convolution: 4 in a stack and 1, which is none, in a bare layer. A block's
    feed-forward network has `feedforward` times `width` units.
    """

    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((4, 8, 16, 32), 1024), "depth": Axis((2,), 64)}
    only_in_stacks: ClassVar[tuple[str, ...]] = ("feedforward", "key_size", "expand")

    bare: bool = False
    taps: Count | None = None
    feedforward: Natural = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, default in self._stack_defaults().items():
            if self.bare and getattr(self, name) != default:
                raise InputError(f"architecture {self.name}: a bare layer has no {name}; budget.width sets its size.")

    @abstractmethod
    def layer(self, width: int, signature: Signature) -> Layer:
        """The sizes of each recurrent layer."""

    def for_solver(self, family: str) -> Architecture:
        return dataclasses.replace(self, bare=True, **self._stack_defaults()) if family == "construct" else self

    def ladder(self, axis: str, target: Target, horizon: Horizon) -> tuple[int, ...]:
        return (1,) if self.bare and axis == "depth" else super().ladder(axis, target, horizon)

    def check(self, budget: Budget, signature: Signature) -> None:
        if self.bare and budget["depth"] != 1:
            raise InputError(f"A bare {self.name}, which solver=construct also takes, has budget.depth=1.")
        layer = self.layer(budget["width"], signature)
        rows = layer.filtered + 2 * layer.outputs + 3 * self.feedforward * budget["width"]
        if budget["depth"] * max(rows * layer.inputs, layer.states + layer.buffered) > MAX_NUMBERS:
            raise InputError(f"{self.label} at {dict(budget)} has more than {MAX_NUMBERS:,} parameters or states.")

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.selective.modules import Bare, Stack

        layer = self.layer(budget["width"], signature)
        if self.bare:
            return Bare(layer, signature.outputs)
        return Stack(layer, budget["depth"], self.feedforward * budget["width"], *signature.channels)

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        if self.bare:
            return {"width": self._bare_width(weights), "depth": 1}
        return {"width": len(weights["U"]), "depth": sum(name.endswith(".out.weight") for name in weights)}

    def carried_state(self, budget: Budget, signature: Signature) -> State:
        """Only a bare layer is affine: in a stack, a normalisation and then the later layers read the state."""
        layer, depth = self.layer(budget["width"], signature), budget["depth"]
        return State(
            size=depth * (layer.states + layer.buffered),
            continuous=True,
            affine=self.bare,
            span=layer.taps,
            buffered=depth * layer.buffered,
            readout=layer.outputs if self.bare else budget["width"],
        )

    def diagnostic_columns(self, target: Target, weights: Arrays) -> Details:
        """The size of the state as zoology counts it, without the convolutions' buffers."""
        budget = self.declared({}, weights)
        return {"unbuffered_states": budget["depth"] * self.layer(budget["width"], target.signature).states}

    def _bare_width(self, weights: Arrays) -> int:
        return weights["C"].shape[1]

    def _stack_defaults(self) -> dict[str, Any]:
        return {field.name: field.default for field in dataclasses.fields(self) if field.name in self.only_in_stacks}

    def _shared(self, width: int, signature: Signature) -> dict[str, Any]:
        """The fields that every Layer has."""
        return {
            "inputs": signature.inputs if self.bare else width,
            "taps": self.taps or (1 if self.bare else TAPS),
            "negative": getattr(self, "negative_eigenvalues", False),
            "bare": self.bare,
        }


@dataclass(frozen=True)
class MatrixState(Selective, ABC):
    """Each head has a state S of `key_size` rows and `value_size` columns, and the output S' q.

    In a stack both default to the head's share of `width`. In a bare layer `width` is the key size.
    """

    decay: ClassVar[Literal["head", "key"] | None] = None
    delta_rule: ClassVar[bool] = False
    is_mamba2: ClassVar[bool] = False

    heads: Count = 1
    key_size: Count | None = None
    value_size: Count | None = None

    @property
    def is_time_invariant(self) -> bool:
        """Without a decay, the start need never be forgotten."""
        return self.decay is not None

    def layer(self, width: int, signature: Signature) -> MatrixLayer:
        keys, values = (width, signature.outputs) if self.bare else self._head_sizes(width)
        return MatrixLayer(
            **self._shared(width, signature),
            heads=self.heads,
            keys=self.key_size or keys,
            values=self.value_size or values,
            writes=getattr(self, "reflections", 1),
            decay=self.decay,
            delta_rule=self.delta_rule,
            mamba2=self.is_mamba2,
        )

    def _head_sizes(self, width: int) -> tuple[int, int]:
        """The default sizes of a key and a value in a stack."""
        return math.ceil(width / self.heads), math.ceil(width / self.heads)

    def _bare_width(self, weights: Arrays) -> int:
        return len(weights["mixer.q.weight"]) // self.heads


@dataclass(frozen=True)
class LinearAttention(MatrixState):
    """Linear attention: a matrix state S <- S + k v', read by S' q."""


@dataclass(frozen=True)
class GLA(MatrixState):
    """Gated linear attention: S <- diag(a) S + k v', with a factor for each key channel that depends on the input."""

    decay: ClassVar[Literal["key"]] = "key"

    negative_eigenvalues: bool = False

    def _head_sizes(self, width: int) -> tuple[int, int]:
        return math.ceil(width / (2 * self.heads)), math.ceil(width / self.heads)


@dataclass(frozen=True)
class Mamba2(MatrixState):
    """Mamba-2's core: S <- a S + step k v', with one factor a = exp(-step rate) for each head."""

    decay: ClassVar[Literal["head"]] = "head"
    is_mamba2: ClassVar[bool] = True

    feedforward: Natural = 0
    negative_eigenvalues: bool = False

    def _head_sizes(self, width: int) -> tuple[int, int]:
        return STATE_SIZE, math.ceil(2 * width / self.heads)


@dataclass(frozen=True)
class DeltaNet(MatrixState):
    """DeltaNet: S <- (I - beta k k') S + beta k v', `reflections` times a step, with keys of unit length."""

    name: ClassVar[str] = "deltanet"
    delta_rule: ClassVar[bool] = True

    negative_eigenvalues: bool = False
    reflections: Count = 1


@dataclass(frozen=True)
class GatedDeltaNet(DeltaNet):
    """Gated DeltaNet: DeltaNet whose state first decays, by one factor for each head that depends on the input."""

    name: ClassVar[str] = "gated_deltanet"
    decay: ClassVar[Literal["head"]] = "head"


@dataclass(frozen=True)
class Mamba(Selective):
    """Mamba: h <- exp(-step rate) h + step u B in each channel, where step, B and C depend on the input.

    A stack has `expand` times `width` channels of 16 states, and a bare layer `width` channels of one, unless
    `state_size` is given.
    """

    feedforward: Natural = 0
    state_size: Count | None = None
    expand: Count = 2
    negative_eigenvalues: bool = False

    def layer(self, width: int, signature: Signature) -> MambaLayer:
        channels, states = (width, 1) if self.bare else (self.expand * width, STATE_SIZE)
        return MambaLayer(**self._shared(width, signature), channels=channels, state_size=self.state_size or states)


@dataclass(frozen=True)
class MinGRU(Selective):
    """minGRU: h <- (1 - z) h + z n, where the gate z and the candidate n depend only on the input.

    A layer of a stack has `expand` times `width` states, and a bare one `width`.
    """

    expand: Count = 2
    negative_eigenvalues: bool = False

    def layer(self, width: int, signature: Signature) -> MinGRULayer:
        return MinGRULayer(**self._shared(width, signature), channels=width if self.bare else self.expand * width)

    def carried_state(self, budget: Budget, signature: Signature) -> State:
        """A bare layer's readout sees only the new state."""
        return dataclasses.replace(super().carried_state(budget, signature), feedthrough=not self.bare)
