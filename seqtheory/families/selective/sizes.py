"""The sizes and switches of one layer, from which both its module and its declared state follow."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A layer that reads `inputs` channels, gives `outputs`, and carries `states` numbers beside its buffer."""

    inputs: int
    taps: int
    negative: bool
    bare: bool

    @property
    def outputs(self) -> int:
        """The channels that the linear map after the layer reads."""
        raise NotImplementedError

    @property
    def states(self) -> int:
        """The numbers in the recurrence."""
        raise NotImplementedError

    @property
    def filtered(self) -> int:
        """The channels that pass through the short convolution."""
        raise NotImplementedError

    @property
    def buffered(self) -> int:
        """The numbers that the convolution keeps."""
        return self.filtered * (self.taps - 1)


@dataclass(frozen=True, kw_only=True)
class MatrixLayer(Layer):
    """`heads` matrices of `keys` rows and `values` columns, each written `writes` times a step.

    `decay` says what has a factor of its own. With `mamba2`, writes are scaled by the step size, as in that model.
    """

    heads: int
    keys: int
    values: int
    writes: int
    decay: Literal["head", "key"] | None
    delta_rule: bool
    mamba2: bool

    @property
    def outputs(self) -> int:
        return self.heads * self.values

    @property
    def states(self) -> int:
        return self.heads * self.keys * self.values

    @property
    def filtered(self) -> int:
        return self.heads * (self.keys + self.writes * (self.keys + self.values))


@dataclass(frozen=True, kw_only=True)
class MambaLayer(Layer):
    """`channels` channels with `state_size` states each."""

    channels: int
    state_size: int

    @property
    def outputs(self) -> int:
        return self.channels

    @property
    def states(self) -> int:
        return self.channels * self.state_size

    @property
    def filtered(self) -> int:
        return self.channels


@dataclass(frozen=True, kw_only=True)
class MinGRULayer(Layer):
    """`channels` states. The convolution comes before the layer's projections."""

    channels: int

    @property
    def outputs(self) -> int:
        return self.channels

    @property
    def states(self) -> int:
        return self.channels

    @property
    def filtered(self) -> int:
        return self.inputs
