"""Polynomials and trigonometric polynomials of one input."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqtheory.core.architecture import Architecture, Axis, Budget
from seqtheory.core.errors import InputError
from seqtheory.core.target import Signature
from seqtheory.families.static.approximant import Movable
from seqtheory.families.static.numerics.bases import Basis, Chebyshev, Fourier
from seqtheory.families.static.regions import Cube
from seqtheory.numerics.arrays import Array, Arrays

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Expansion(Architecture):
    """A linear combination of the basis functions of degree below `width`."""

    domains: ClassVar[tuple[str, ...]] = ("static",)
    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((2, 4, 8, 16, 32, 64), 1024)}  # a fit costs width^3

    @abstractmethod
    def basis(self, interval: Cube) -> Basis: ...

    def from_coefficients(self, coefficients: Array, interval: Cube) -> Arrays:
        """The weights of a combination of `basis(interval)`."""
        return {"coefficients": coefficients}

    def check(self, budget: Budget, signature: Signature) -> None:
        if signature.inputs != 1:
            raise InputError(f"The architecture {self.name} takes one input, and the target has {signature.inputs}.")

    def count(self, budget: Budget, weights: Arrays) -> int:
        return weights["coefficients"].size


@dataclass(frozen=True)
class TrigonometricPolynomial(Expansion):
    """A function of one input, of period 2 pi: sines and cosines of the frequencies below `width`."""

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.static.modules import FourierModule

        return FourierModule(budget["width"])

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        return {"width": (len(weights["coefficients"]) + 1) // 2}

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        return Fourier().evaluate(weights["coefficients"], x)

    def basis(self, interval: Cube) -> Fourier:
        return Fourier(interval.low)

    def modulus(self, weights: Arrays, left: Array, right: Array, height: Array) -> Array:
        sizes = np.abs(Fourier().amplitudes(weights["coefficients"]))
        return sizes.sum() * np.cosh((len(sizes) - 1) * height)


@dataclass(frozen=True)
class Polynomial(Expansion, Movable):
    """A function of one input: a polynomial of degree below `width`, in the Chebyshev basis."""

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        from seqtheory.families.static.modules import ChebyshevModule

        return ChebyshevModule(budget["width"])

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        return {"width": len(weights["coefficients"])}

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        return Chebyshev(*weights["interval"]).evaluate(weights["coefficients"], x)

    def basis(self, interval: Cube) -> Chebyshev:
        return Chebyshev(interval.low, interval.high)

    def from_coefficients(self, coefficients: Array, interval: Cube) -> Arrays:
        return {"coefficients": coefficients, "interval": np.array([interval.low, interval.high], dtype=np.float64)}

    def moved(self, weights: Arrays, cube: Cube) -> Arrays:
        return self.from_coefficients(weights["coefficients"], cube)

    def modulus(self, weights: Arrays, left: Array, right: Array, height: Array) -> Array:
        """|T_k| <= cosh(k u) in the ellipse with foci +-1 and half axis cosh u. It is convex, so the corners decide."""
        corners = Chebyshev(*weights["interval"]).standardise(np.array([left, right]) + 1j * height)
        u, coefficients = np.arccosh(corners).real.max(axis=0), weights["coefficients"]
        return np.abs(coefficients).sum() * np.cosh((len(coefficients) - 1) * u)
