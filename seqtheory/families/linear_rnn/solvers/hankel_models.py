"""The models of each width that one factorisation of a Hankel section gives."""

from seqtheory.families.linear_rnn.solvers.kernel_samples import KernelSamples
from seqtheory.numerics.systems.realisation import Interpolation, Subspace, factorise
from seqtheory.numerics.systems.state_space import System

SPARE_RANK = 2  # The widest model of a tier is then still a truncation, with room for one more complex pair.
MAX_INTERPOLATED = 64  # Wider models are for noise-like kernels, which the tier's widest model does not stand for.


class HankelModels:
    """Balanced truncations of the zero-padded section, or Kung's realisations of the unpadded one, up to `rank`."""

    def __init__(self, samples: KernelSamples, rank: int, is_padded: bool) -> None:
        taps, support = samples.taps, max(samples.support, 1)
        shape = (support, support) if is_padded else (len(taps) // 2 + 1, (len(taps) + 1) // 2)
        self.values, self._subspaces = factorise(taps, *shape, rank + SPARE_RANK)
        self._realise = Subspace.balanced if is_padded else Subspace.kung
        self._interpolation = Interpolation(self._realise(self._subspaces[0], len(self.values)), support)

    def of_width(self, width: int) -> list[System]:
        """A realisation from each basis, and the first one moved towards the best reduction of the widest."""
        systems = [self._realise(subspace, width) for subspace in self._subspaces]
        if width < len(self.values) and width <= MAX_INTERPOLATED:
            systems += self._interpolation.step(systems[0])
        return systems
