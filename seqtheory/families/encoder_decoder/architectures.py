"""Recurrent encoder-decoders: one RNN reads the input, a context vector crosses over, and another writes the output."""

from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from seqtheory.core.architecture import Architecture, Axis, Budget
from seqtheory.core.target import Signature
from seqtheory.core.two_time import MAX_STEPS, apply
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.systems.state_space import impulse_response

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class RecurrentPair(Architecture, ABC):
    """An encoder (W, U) and a decoder (V, C) of `width` states each, joined by Q and P through `context` numbers."""

    domains: ClassVar[tuple[str, ...]] = ("two_time",)
    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((16,), MAX_STEPS), "context": Axis((1, 2, 4, 8), MAX_STEPS)}
    is_time_invariant = False
    is_causal = False  # Every output is written after the last input is read.

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        return {"width": max(len(weights["W"]), len(weights["V"])), "context": len(weights["Q"])}


@dataclass(frozen=True)
class LinearEncoderDecoder(RecurrentPair):
    """A linear RNN encoder and decoder joined by a context: R[t, s] = C V^t P Q W^s U."""

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.encoder_decoder.modules import LinearEncoderDecoderModule  # imports torch

        return LinearEncoderDecoderModule(budget["width"], budget["context"], signature)

    def parameter_count(self, budget: Budget, signature: Signature) -> int:
        width = budget["width"]
        return width * (2 * width + 2 * budget["context"] + signature.inputs + signature.outputs)

    def two_time_kernel(self, weights: Arrays, output_steps: int, input_steps: int) -> Array:
        """The model's R, of shape (output_steps, input_steps)."""
        written = impulse_response(weights["V"], weights["P"], weights["C"], output_steps)[:, 0]
        read = impulse_response(weights["W"], weights["U"], weights["Q"], input_steps)[..., 0]
        return written @ read.T

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        assert signature.output_steps
        return apply(self.two_time_kernel(weights, signature.output_steps, x.shape[1]), x)


@dataclass(frozen=True)
class EncoderDecoder(RecurrentPair):
    """A tanh RNN encoder and decoder joined by a context."""

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.encoder_decoder.modules import EncoderDecoderModule  # imports torch

        return EncoderDecoderModule(budget["width"], budget["context"], signature)
