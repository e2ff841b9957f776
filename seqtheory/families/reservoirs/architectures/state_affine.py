"""State-affine systems: linear in the state, polynomial in the input."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
import pydantic

from seqtheory.core.architecture import Budget
from seqtheory.core.component import Fraction, Positive
from seqtheory.core.errors import InputError
from seqtheory.core.target import Signature
from seqtheory.families.reservoirs.architectures.reservoir import Contraction, InputScale, Reservoir, Setting, Settings
from seqtheory.families.reservoirs.numerics.dynamics import Affine, Dynamics
from seqtheory.families.reservoirs.numerics.features import monomial_count, monomials
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.random_matrices import layered, sparse_orthogonal

if TYPE_CHECKING:
    import torch


MAX_ENTRIES = 2**26  # The coefficients are stored in full: 512 MB.


@dataclass(frozen=True)
class StateAffine(Reservoir):
    """State-affine system: h(t) = p(u) h(t-1) + q(u), with p and q random polynomials of the input.

    u is x(t) with its range mapped to [-1, 1], and `order` is the degree of p and q. A term of degree k is weighted by
    input_scale^k, and the norms of p's coefficients sum to `radius`, so V4 holds. The coefficients are orthogonal with
    a share `connectivity` of non-zero entries (`random`), or pass each layer of states to the next (`nilpotent`), so
    that only a window of inputs is seen.
    """

    affine_dynamics: ClassVar[bool] = True
    searched: ClassVar[Mapping[str, Setting]] = {
        "input_scale": Setting(0.1, (0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)),
        "radius": Setting(0.9, (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)),
    }

    structure: Literal["random", "nilpotent"] = "random"
    order: Annotated[int, pydantic.Field(ge=1, le=16)] = 3
    connectivity: Fraction = 0.1
    radius: Contraction | None = None
    input_scale: Positive | None = None

    def window(self, budget: Budget) -> int | None:
        return -(-budget["width"] // _layer(budget["width"])) if self.structure == "nilpotent" else None

    def check(self, budget: Budget, signature: Signature) -> None:
        super().check(budget, signature)
        entries = (1 + monomial_count(signature.inputs, self.order)) * budget["width"] ** 2
        if entries > MAX_ENTRIES:
            raise InputError(
                f"{self.label} at width {budget['width']} with {signature.inputs} inputs has {entries:,} coefficients; "
                f"the limit is {MAX_ENTRIES:,}. Lower the width or the order."
            )

    def draw(self, width: int, inputs: int, rng: np.random.Generator) -> Arrays:
        terms = 1 + monomial_count(inputs, self.order)
        if self.structure == "random":
            P = [sparse_orthogonal(width, self.connectivity, rng) for _ in range(terms)]
        else:
            P = [layered(width, _layer(width), rng) for _ in range(terms)]
        return {"P": np.array(P), "Q": np.vstack([np.zeros(width), rng.standard_normal((terms - 1, width))])}

    def tune(self, drawn: Arrays, settings: Settings, scale: InputScale) -> Arrays:
        size, span = settings["input_scale"], scale.high - scale.low
        shares = np.append(1.0, monomials(np.full(len(span), size), self.order))
        return {
            "P": drawn["P"] * (settings["radius"] * shares / shares.sum())[:, None, None],
            "Q": drawn["Q"] * (shares / size)[:, None],
            "centre": (scale.low + scale.high) / 2,
            "gain": 2 / np.where(span > 0, span, 2.0),
        }

    def dynamics(self, weights: Arrays) -> Dynamics:

        return Affine(weights["P"], weights["Q"], weights["centre"], weights["gain"], self.order)

    def resting_input(self, dynamics: Dynamics, scale: InputScale) -> Array:
        """Outside its range the system may be unstable. Where zero lies there, the range's nearest input stands in."""
        nearest = np.clip(0.0, scale.low, scale.high)
        return np.zeros_like(nearest) if nearest.any() and dynamics.proof(0.0, 0.0) else nearest

    def module(self, weights: Arrays) -> "torch.nn.Module":
        from seqtheory.families.reservoirs.modules import StateAffineModule

        return StateAffineModule(weights, self.readout_degree, self.order)


def _layer(width: int) -> int:
    """The states in one layer of a nilpotent system. Both the layers' size and their number grow with the width."""
    return max(1, math.isqrt(width) // 2)
