"""What an architecture for static functions may offer to solvers, norms and bounds."""

from typing import Protocol, runtime_checkable

from seqtheory.core.architecture import Budget
from seqtheory.core.function import Activation, Function
from seqtheory.core.problem import Problem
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


@runtime_checkable
class HasPieces(Protocol):
    """With one input, every model is piecewise affine."""

    def max_pieces(self, budget: Budget) -> int:
        """No model of the budget has more pieces."""

    def pieces(self, weights: Arrays, interval: Cube) -> Pieces | None:
        """The model on `interval`; None if it has too many pieces to list."""


@runtime_checkable
class HasCurvature(Protocol):
    """With one input, every model is smooth."""

    def curvature(self, weights: Arrays, interval: Cube) -> float:
        """No less than the size of the model's second derivative on `interval`, whose length counts as 1."""


@runtime_checkable
class HasBasis(Protocol):
    """Models are the span of `width` orders of a basis of functions of one input."""

    def basis(self, interval: Cube) -> Basis: ...

    def from_coefficients(self, coefficients: Array, interval: Cube) -> Arrays:
        """The weights of a combination of `basis(interval)`."""


@runtime_checkable
class HasBumps(Protocol):
    """Models are sums of Gaussian bumps."""

    def from_bumps(self, centres: Array, sharpness: float, heights: Array, offset: float) -> Arrays:
        """The weights of offset + sum_j heights_j exp(-sharpness^2 |x - centres_j|^2)."""


@runtime_checkable
class Movable(Protocol):
    """Shifting and stretching the inputs of a model gives another model of the same budget."""

    def moved(self, weights: Arrays, cube: Cube) -> Arrays:
        """The weights that do on `cube` what the given ones, as `build` lays them out, do on [-1, 1]^inputs."""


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
