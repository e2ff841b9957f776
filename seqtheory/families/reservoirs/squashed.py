"""The module of a learned state-affine system."""

from torch import Tensor

from seqtheory.families.reservoirs.modules import StateAffineModule


class SquashedModule(StateAffineModule):
    """A state-affine system in u = tanh(squash gain (x - centre)), or in the plain u if `squash` is 0."""

    squash: Tensor

    def advance(self, h: Tensor, x: Tensor) -> Tensor:
        bounded = self.centre + (self.squash * self.gain * (x - self.centre)).tanh() / self.gain
        return super().advance(h, bounded.where(self.squash != 0, x))
