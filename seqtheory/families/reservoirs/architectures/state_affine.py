"""State-affine systems: linear in the state, polynomial in the input."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
import pydantic

from seqtheory.core.architecture import Budget
from seqtheory.core.component import Fraction, Positive
from seqtheory.core.errors import InputError
from seqtheory.core.target import Horizon, Signature, Target
from seqtheory.families.reservoirs.architectures.reservoir import Contraction, InputScale, Reservoir, Setting, Settings
from seqtheory.families.reservoirs.numerics.dynamics import Affine, ChebyshevAffine, Dynamics
from seqtheory.families.reservoirs.numerics.features import monomial_count, monomials
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.random_matrices import layered, sparse_orthogonal

if TYPE_CHECKING:
    import torch


MAX_ENTRIES = 2**26  # The coefficients are stored in full: 512 MB.
MAX_ORDER = 48  # Enough to follow a kink in the input to about a thousandth.
DRAWN_ORDER = 3  # Higher terms of a random system are weighted down until they hardly show.
LEARNED_TERMS = 66  # That is the degree 10 in two inputs. A fit needs runs in proportion to the terms.
LEARNED_WIDTHS = (1, 2, 4, 8)  # Each doubling needs four times the runs, and makes each four times as slow.


@dataclass(frozen=True)
class StateAffine(Reservoir):
    """State-affine system: h(t) = p(u) h(t-1) + q(u), with p and q random polynomials of the input.

    u is x(t) with its range mapped to [-1, 1], and `order` is the degree of p and q. A term of degree k is weighted by
    input_scale^k, and the norms of p's coefficients sum to `radius`, so V4 holds. The coefficients are orthogonal with
    a share `connectivity` of non-zero entries (`random`), or pass each layer of states to the next (`nilpotent`), so
    that only a window of inputs is seen.

    `solver=construct` fills the form `learned`, whose coefficients are free. They are those of Chebyshev's
    polynomials, and u may be bounded by a tanh.
    """

    affine_dynamics: ClassVar[bool] = True
    searched: ClassVar[Mapping[str, Setting]] = {
        "input_scale": Setting(0.1, (0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)),
        "radius": Setting(0.9, (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)),
    }

    structure: Literal["random", "nilpotent", "learned"] = "random"
    order: Annotated[int, pydantic.Field(ge=1, le=MAX_ORDER)] | None = None
    connectivity: Fraction = 0.1
    radius: Contraction | None = None
    input_scale: Positive | None = None

    def identity(self) -> dict[str, Any]:
        is_drawn = self.structure != "learned"
        return self.parameters() | ({"order": self.order_for(1)} if is_drawn else {})  # as in format 1

    def order_for(self, inputs: int) -> int:
        """`order`, or its default: 3, or for a learned system the highest whose terms are few enough."""
        if self.order or self.structure != "learned":
            return self.order or DRAWN_ORDER
        orders = range(1, MAX_ORDER + 1)
        return max((order for order in orders if monomial_count(inputs, order) < LEARNED_TERMS), default=1)

    def for_solver(self, family: str) -> "StateAffine":
        return replace(self, structure="learned") if family == "construct" and self.structure == "random" else self

    def ladder(self, axis: str, target: Target, horizon: Horizon) -> tuple[int, ...]:
        return LEARNED_WIDTHS if self.structure == "learned" else super().ladder(axis, target, horizon)

    def window(self, budget: Budget) -> int | None:
        return -(-budget["width"] // _layer(budget["width"])) if self.structure == "nilpotent" else None

    def check(self, budget: Budget, signature: Signature) -> None:
        super().check(budget, signature)
        entries = (1 + monomial_count(signature.inputs, self.order_for(signature.inputs))) * budget["width"] ** 2
        if entries > MAX_ENTRIES:
            raise InputError(
                f"{self.label} at width {budget['width']} with {signature.inputs} inputs has {entries:,} coefficients; "
                f"the limit is {MAX_ENTRIES:,}. Lower the width or the order."
            )

    def draw(self, width: int, inputs: int, rng: np.random.Generator) -> Arrays:
        terms = 1 + monomial_count(inputs, self.order_for(inputs))
        if self.structure == "nilpotent":
            P = [layered(width, _layer(width), rng) for _ in range(terms)]
        else:
            connectivity = self.connectivity if self.structure == "random" else 1.0
            P = [sparse_orthogonal(width, connectivity, rng) for _ in range(terms)]
        return {"P": np.array(P), "Q": np.vstack([np.zeros(width), rng.standard_normal((terms - 1, width))])}

    def tune(self, drawn: Arrays, settings: Settings, scale: InputScale) -> Arrays:
        size, span = settings["input_scale"], scale.high - scale.low
        shares = np.append(1.0, monomials(np.full(len(span), size), self.order_for(len(span))))
        squash = {"squash": np.zeros(1)} if self.structure == "learned" else {}
        return squash | {
            "P": drawn["P"] * (settings["radius"] * shares / shares.sum())[:, None, None],
            "Q": drawn["Q"] * (shares / size)[:, None],
            "centre": (scale.low + scale.high) / 2,
            "gain": 2 / np.where(span > 0, span, 2.0),
        }

    def dynamics(self, weights: Arrays) -> Dynamics:
        polynomials = (weights["P"], weights["Q"], weights["centre"], weights["gain"], _order(weights))
        return ChebyshevAffine(*polynomials, weights["squash"].item()) if "squash" in weights else Affine(*polynomials)

    def resting_input(self, dynamics: Dynamics, scale: InputScale) -> Array:
        """Outside its range the system may be unstable. Where zero lies there, the range's nearest input stands in."""
        nearest = np.clip(0.0, scale.low, scale.high)
        return np.zeros_like(nearest) if nearest.any() and dynamics.proof(0.0, 0.0) else nearest

    def module(self, weights: Arrays) -> "torch.nn.Module":
        from seqtheory.families.reservoirs.modules import StateAffineModule
        from seqtheory.families.reservoirs.squashed import SquashedModule

        cls = SquashedModule if "squash" in weights else StateAffineModule
        return cls(weights, self.readout_degree, _order(weights))


def _order(weights: Arrays) -> int:
    """The degree of these weights. A learned system may stop below the architecture's."""
    inputs, terms = len(weights["gain"]), len(weights["P"])
    return next(order for order in range(1, MAX_ORDER + 1) if 1 + monomial_count(inputs, order) >= terms)


def _layer(width: int) -> int:
    """The states in one layer of a nilpotent system. Both the layers' size and their number grow with the width."""
    return max(1, math.isqrt(width) // 2)
