"""What an architecture for static functions may offer to solvers, norms and bounds."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Protocol, runtime_checkable

from seqtheory.core.architecture import Architecture, Budget
from seqtheory.core.capability import Capability
from seqtheory.core.function import Activation, Centred, Function
from seqtheory.core.problem import Problem
from seqtheory.core.target import Target
from seqtheory.families.static.numerics.bases import Basis
from seqtheory.families.static.numerics.pieces import Pieces
from seqtheory.families.static.regions import Cube
from seqtheory.numerics.arrays import Array, Arrays

MAX_WEIGHTS = 2**25
"""No static model is built with more non-zero weights than this."""


@runtime_checkable
class HasLayers(Protocol):
    """Models alternate affine layers with one activation, and hold weights as `numerics.static.layers` packs them."""

    @property
    def activation(self) -> Activation: ...


class HasPieces(Capability):
    """With one input, every model is piecewise affine."""

    @abstractmethod
    def max_pieces(self, budget: Budget) -> int:
        """No model of the budget has more pieces."""

    @abstractmethod
    def pieces(self, weights: Arrays, interval: Cube) -> Pieces | None:
        """The model on `interval`; None if it has too many pieces to list."""


class HasCurvature(Capability):
    """With one input, every model is smooth."""

    @abstractmethod
    def curvature(self, weights: Arrays, interval: Cube) -> float:
        """No less than the size of the model's second derivative on `interval`, whose length counts as 1."""


class HasBasis(Capability):
    """Models are the span of `width` orders of a basis of functions of one input."""

    @abstractmethod
    def basis(self, interval: Cube) -> Basis: ...

    @abstractmethod
    def from_coefficients(self, coefficients: Array, interval: Cube) -> Arrays:
        """The weights of a combination of `basis(interval)`."""


class HasBumps(Capability):
    """Models are sums of Gaussian bumps."""

    @abstractmethod
    def from_bumps(self, centres: Array, sharpness: float, heights: Array, offset: float) -> Arrays:
        """The weights of offset + sum_j heights_j exp(-sharpness^2 |x - centres_j|^2)."""


class Movable(Architecture):
    """Shifting and stretching the inputs of a model gives another model of the same budget."""

    @abstractmethod
    def moved(self, weights: Arrays, cube: Cube) -> Arrays:
        """The weights that do on `cube` what the given ones, as `build` lays them out, do on [-1, 1]^inputs."""

    def training_frame(self, target: Target) -> tuple[Target, Callable[[Arrays], Arrays]]:
        """A random start suits [-1, 1]^inputs, so a function on a cube is trained there."""
        if isinstance(target, Function) and isinstance(target.region, Cube):
            return Centred(target), partial(self.moved, cube=target.region)
        return target, dict


def lacks_interval(problem: Problem) -> str | None:
    """Why the target is no function on an interval; None if it is one."""
    target = problem.target
    return None if isinstance(target, Function) and target.interval else "needs a function on an interval"


def lacks_cube(problem: Problem) -> str | None:
    """Why the target is no function on a cube; None if it is one."""
    target = problem.target
    return None if isinstance(target, Function) and isinstance(target.region, Cube) else "needs a function on a cube"


def lacks_network(problem: Problem) -> str | None:
    """Why this is no static function to be approximated by a network of layers; None if it is one."""
    is_apt = isinstance(problem.target, Function) and isinstance(problem.architecture, HasLayers)
    return None if is_apt else "needs a static function, and a network of threshold, ReLU or cosine units"


def lacks_units(problem: Problem, *activations: Activation) -> str | None:
    """Why the architecture is no network of one of these activations; None if it is one."""
    architecture = problem.architecture
    if isinstance(architecture, HasLayers) and architecture.activation in activations:
        return None
    return f"needs a network of {' or '.join(activations)} units"


def lacks_basis(problem: Problem) -> str | None:
    """Why the architecture is no series that suits the target; None if it is one."""
    target, architecture = problem.target, problem.architecture
    if not (isinstance(architecture, HasBasis) and isinstance(target, Function) and target.interval):
        return "needs polynomials or trigonometric polynomials, and a function on an interval"
    return "needs a periodic function" if architecture.basis(target.interval).periodic and not target.periodic else None
