"""What the reservoir families share: fixed random dynamics, a trained readout, and settings to search."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple

import numpy as np
import pydantic

from seqtheory.core.architecture import Architecture, Axis, Budget, State
from seqtheory.core.component import Count
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Details
from seqtheory.core.target import Filter, Signature, Target
from seqtheory.families.reservoirs.numerics.dynamics import Dynamics
from seqtheory.families.reservoirs.numerics.echo_state import columns, examine, rest_state
from seqtheory.families.reservoirs.numerics.features import monomial_count, monomials
from seqtheory.numerics.arrays import Array, Arrays
from seqtheory.numerics.blocks import slices

if TYPE_CHECKING:
    import torch


MAX_WIDTH = 5000  # W is stored in full: 200 MB.
MAX_FEATURES = 10_000  # Each square matrix of the regression then takes 800 MB.
FEATURE_VALUES, FEATURE_ROWS = 2**22, 2048  # A block of features takes 32 MB, unless BLAS would get fewer rows.
OBSERVED_STEPS = 256  # Of the input that the echo state property is watched on. It repeats as needed.
INPUT_RANGE = 4.0  # Standard deviations: what a model built without data takes its inputs to keep within.
READOUT = ("C", "d")

Readout = Literal["linear", "polynomial", "neural"]
Contraction = Annotated[float, pydantic.Field(ge=0, lt=1)]
Settings = dict[str, float]


class Setting(NamedTuple):
    """Where a search starts, and the values that it may try. Each costs a fit, so the grids are wide and coarse."""

    start: float
    values: tuple[float, ...]


class InputScale(NamedTuple):
    """Per channel: the inputs' mean and standard deviation, and the range that they were seen or are known to keep."""

    mean: Array
    deviation: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Reservoir(Architecture):
    """y(t) = C features(h(t)) + d, where the `width` states h start from `rest` and follow fixed dynamics.

    The features are h (`linear`), its monomials up to `degree` (`polynomial`), or tanh(A h + a) with
    `neurons_per_state` random neurons for each state (`neural`). A field named in `searched` is a setting: left at
    None, it is the ridge solver's to choose.
    """

    axes: ClassVar[Mapping[str, Axis]] = {"width": Axis((8, 16, 32, 64, 128, 256), MAX_WIDTH)}
    searched: ClassVar[Mapping[str, Setting]]
    affine_dynamics: ClassVar[bool] = False

    readout: Readout = "linear"
    degree: Annotated[int, pydantic.Field(ge=1, le=32)] = 2
    neurons_per_state: Count = 16

    @abstractmethod
    def draw(self, width: int, inputs: int, rng: np.random.Generator) -> Arrays:
        """The random part of the dynamics, at unit scale."""

    @abstractmethod
    def tune(self, drawn: Arrays, settings: Settings, scale: InputScale) -> Arrays:
        """The weights of the dynamics, from what `draw` gave."""

    @abstractmethod
    def dynamics(self, weights: Arrays) -> Dynamics:
        """The compiled state map."""

    @abstractmethod
    def module(self, weights: Arrays) -> "torch.nn.Module":
        """The module that `dynamics` and `features` must agree with."""

    def settings(self) -> dict[str, Setting]:
        """What is left to search: a setting that the user fixed has one value."""
        given = {key: getattr(self, key) for key in self.searched}
        return {key: self.searched[key] if v is None else Setting(v, (v,)) for key, v in given.items()}

    def feature_count(self, width: int) -> int:
        """The number of features of `width` states."""
        if self.readout == "polynomial":
            return monomial_count(width, self.degree)
        return width * self.neurons_per_state if self.readout == "neural" else width

    def draw_hidden(self, width: int, rng: np.random.Generator) -> Arrays:
        """A neural readout's hidden layer; empty for the other readouts."""
        if self.readout != "neural":
            return {}
        neurons = self.feature_count(width)
        return {"A": rng.standard_normal((neurons, width)) / width**0.5, "a": rng.uniform(-1, 1, neurons)}

    def features(self, weights: Arrays, h: Array) -> Iterator[tuple[slice, Array]]:
        """The features of states h (rows, width), a bounded block at a time, each with its rows."""
        if self.readout == "linear":
            yield slice(None), h
            return
        step = max(FEATURE_VALUES // self.feature_count(h.shape[1]), FEATURE_ROWS)
        for rows in slices(len(h), step):
            neural = self.readout == "neural"
            yield rows, np.tanh(h[rows] @ weights["A"].T + weights["a"]) if neural else monomials(h[rows], self.degree)

    def check(self, budget: Budget, signature: Signature) -> None:
        if (count := self.feature_count(budget["width"])) > MAX_FEATURES:
            raise InputError(
                f"{self.label} at width {budget['width']} has {count:,} features; the limit is {MAX_FEATURES:,}. "
                "Lower the width, the degree or neurons_per_state."
            )

    def count(self, budget: Budget, weights: Arrays) -> int:
        """The whole readout, and the other weights' non-zero entries. `rest` follows from those."""
        sizes = (a.size if name in READOUT else np.count_nonzero(a) for name, a in weights.items() if name != "rest")
        return int(sum(sizes))

    def declared(self, budget: Budget, weights: Arrays) -> Budget:
        return {"width": len(weights["rest"])}

    def carried_state(self, budget: Budget, signature: Signature) -> State:
        width, affine = budget["width"], self.affine_dynamics and self.readout == "linear"
        return State(size=width, continuous=True, affine=affine, readout=self.feature_count(width), feedthrough=False)

    def untrained(self, drawn: Arrays, settings: Settings, scale: InputScale) -> tuple[Arrays, Dynamics]:
        """The weights of the dynamics with their rest state, and the compiled state map."""
        weights = self.tune(drawn, settings, scale)
        dynamics = self.dynamics(weights)
        return weights | {"rest": rest_state(dynamics, self.resting_input(dynamics, scale))}, dynamics

    def resting_input(self, dynamics: Dynamics, scale: InputScale) -> Array:
        """The constant input that leads to `rest`: zero, as a target starts from a past of zeros."""
        return np.zeros_like(scale.mean)

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        import torch

        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        width, ones, reach = budget["width"], np.ones(signature.inputs), np.full(signature.inputs, INPUT_RANGE)
        settings = {key: setting.start for key, setting in self.settings().items()}
        drawn = self.draw(width, signature.inputs, rng)
        weights, _ = self.untrained(drawn, settings, InputScale(0 * ones, ones, -reach, reach))
        features = self.feature_count(width)
        readout = {"C": rng.standard_normal((signature.outputs, features)) / features, "d": np.zeros(signature.outputs)}
        return self.module(weights | self.draw_hidden(width, rng) | readout)

    def restore(self, budget: Budget, signature: Signature, weights: Arrays) -> "torch.nn.Module":
        return self.module(weights).eval()

    def diagnostic_columns(self, target: Target, weights: Arrays) -> Details:
        """What is known of the echo state property of these weights, on the target's inputs."""
        x, _ = target.sample(np.random.default_rng(0), 1, OBSERVED_STEPS)
        support = target.law.support if isinstance(target, Filter) else (-math.inf, math.inf)
        return columns(examine(self.dynamics(weights), weights["rest"], x[0], support))

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        y = np.empty((*x.shape[:2], signature.outputs))
        for place, states in self.dynamics(weights).blocks(x, weights["rest"]):
            blocks = self.features(weights, states.reshape(-1, states.shape[-1]))
            y[place] = np.concatenate([block @ weights["C"].T for _, block in blocks]).reshape(y[place].shape)
        return y + weights["d"]

    @property
    def readout_degree(self) -> int:
        """The degree of the monomials that the readout takes of the states."""
        return self.degree if self.readout == "polynomial" else 1

    @property
    def has_random_neurons(self) -> bool:
        """Whether the features are random neurons, in a number proportional to the width."""
        return False


def standardising(U: Array, b: Array, scale: InputScale) -> Arrays:
    """The U and b that do to an input what the given ones do to its standardised form."""
    U = U / scale.deviation
    return {"U": U, "b": b - U @ scale.mean}
