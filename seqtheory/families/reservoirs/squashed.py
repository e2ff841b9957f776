"""The module of a learned state-affine system."""

import torch
from torch import Tensor

from seqtheory.families.reservoirs.modules import StateAffineModule
from seqtheory.families.reservoirs.numerics.features import chebyshev


class SquashedModule(StateAffineModule):
    """A state-affine system in Chebyshev's polynomials of tanh(squash u), or of the plain u if `squash` is 0."""

    squash: Tensor

    def terms(self, u: Tensor) -> Tensor:
        u = (self.squash * u).tanh().where(self.squash != 0, u)
        return torch.stack(chebyshev(u.unbind(-1), u.new_ones(u.shape[0]), self.order), -1)
