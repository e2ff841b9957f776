"""What an architecture for static functions may offer to solvers, norms and bounds."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

from seqtheory.core.architecture import Architecture, Budget
from seqtheory.core.capability import Capability
from seqtheory.core.function import Centred, Function
from seqtheory.core.target import Target
from seqtheory.families.static.numerics.pieces import Pieces
from seqtheory.families.static.regions import Cube
from seqtheory.numerics.arrays import Array, Arrays

MAX_WEIGHTS = 2**25  # non-zero, in any static model: 256 MB of float64


class HasPieces(Capability):
    """With one input, every model is piecewise affine."""

    @abstractmethod
    def max_pieces(self, budget: Budget) -> int:
        """No model of the budget has more pieces."""

    @abstractmethod
    def pieces(self, weights: Arrays, interval: Cube) -> Pieces | None:
        """The model on `interval`; None if it has too many pieces to list."""


class HasModulus(Capability):
    """With one input, every model is an entire function, so that Cauchy's estimate bounds its derivatives."""

    @abstractmethod
    def modulus(self, weights: Arrays, left: Array, right: Array, height: Array) -> Array:
        """No less than the model's size on each rectangle left <= Re z <= right, |Im z| <= height."""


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
