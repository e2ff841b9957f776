"""Read a language model's attention matrices, and run it with others, through transformers' attention interface."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array

INTERFACE = "seqtheory"
TOLERANCE = 1e-3  # On log probabilities: far above what another order of float32 sums changes.


class Change(NamedTuple):
    """What a substitution does to the predictions of the text's tokens, in nats a token."""

    loss_change: float
    loss_se: float
    """The standard error of that mean, were the tokens independent."""
    divergence: float
    """Kullback and Leibler's, of the new predictions from the model's own."""


class Reading:
    """A model on one sequence. `attention` holds, by layer, its heads' matrices: (heads, tokens, tokens)."""

    def __init__(self, model: Any, ids: Tensor) -> None:
        self.model, self.ids, self.kind = model, ids, model.config.model_type
        self.predictions = self._predict()
        if not self.predictions.isfinite().all():
            raise InputError(f"The predictions of this {self.kind} model are not finite on the text.")
        self.attention: dict[int, Array] = {}
        self._substitutes: Mapping[int, Sequence[Array]] | None = None  # None on the run that notes the attention.

        transformers.AttentionInterface.register(INTERFACE, _attend)
        transformers.AttentionMaskInterface.register(INTERFACE, transformers.AttentionMaskInterface()["eager"])
        model.set_attn_implementation(INTERFACE)
        for module in model.modules():
            module.seqtheory_reading = self
        self._require_understood(self._predict())

    @property
    def loss(self) -> float:
        """The model's own cross-entropy, in nats a token."""
        return float(self._losses(self.predictions).mean())

    def change(self, matrices: Mapping[int, Sequence[Array]]) -> Change:
        """With these matrices for their layers' heads. The other layers attend anew, to the inputs that they get."""
        self._substitutes = matrices
        predictions = self._predict()
        differences = self._losses(predictions) - self._losses(self.predictions)
        divergences = (self.predictions.exp() * (self.predictions - predictions)).sum(dim=1)
        se = differences.std() / len(differences) ** 0.5
        return Change(float(differences.mean()), float(se), max(float(divergences.mean()), 0.0))

    def matrices(self, module: Any, *args: Any, **kwargs: Any) -> Tensor:
        """A layer's substitutes, or else what its type's eager attention gives, with its masks, caps and sinks."""
        layer = getattr(module, "layer_idx", None)
        eager = getattr(inspect.getmodule(type(module)), "eager_attention_forward", None)
        unfit = f"A {self.kind} model does not number its layers, with one square matrix for each head."
        if layer is None or eager is None:
            raise InputError(unfit)
        if self._substitutes and layer in self._substitutes:
            return torch.from_numpy(np.stack(self._substitutes[layer]))[None]
        _, matrices = eager(module, *args, **kwargs)
        if self._substitutes is None:
            if layer in self.attention or matrices.shape[2:] != (self.ids.shape[1],) * 2:
                raise InputError(unfit)
            self.attention[layer] = matrices[0].numpy()
        return matrices

    def _predict(self) -> Tensor:
        """Log probabilities of each token but the first, (tokens - 1, vocabulary)."""
        with torch.no_grad():
            return self.model(self.ids, use_cache=False).logits[0, :-1].log_softmax(dim=1)

    def _losses(self, predictions: Tensor) -> Tensor:
        return -predictions.gather(1, self.ids[0, 1:, None])[:, 0].double()

    def _require_understood(self, predictions: Tensor) -> None:
        """`predictions` come from mixing the values by the matrices that were read, so they test those."""
        if not self.attention:
            raise InputError(
                f"A {self.kind} model has no attention heads, or none that use transformers' attention interface."
            )
        if any(np.triu(A, 1).any() for A in self.attention.values()):
            raise InputError(f"This {self.kind} model attends to later tokens, as no recurrence can.")
        if not torch.allclose(predictions, self.predictions, rtol=0, atol=TOLERANCE):
            raise InputError(f"The attention of a {self.kind} model does more than mix its values by a matrix.")


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """What transformers calls for a layer's attention: (batch, heads, tokens, size) to (batch, tokens, heads, size)."""
    matrices = module.seqtheory_reading.matrices(module, query, key, value, *args, **kwargs)
    shared = value.repeat_interleave(matrices.shape[1] // value.shape[1], dim=1)  # Grouped queries share values.
    return (matrices @ shared).transpose(1, 2).contiguous(), matrices
