"""A model that was made elsewhere, as an architecture of one model and a solver that hands over its weights."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from seqtheory.core.architecture import Architecture, Axis, Budget, State
from seqtheory.core.problem import Details, Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.stepping import with_hooks
from seqtheory.core.target import Signature, Units
from seqtheory.engine.snapshot import Snapshot, stored
from seqtheory.numerics.arrays import Array, Arrays

if TYPE_CHECKING:
    import torch

SIZE = "parameters"
MOST_PARAMETERS = 10**18  # The table's integers have 64 bits.
OWN_UNITS = "#units/"
"""Among the weights, a recording's `Units`. Norms give a model standardised rows, and this one takes the user's."""


@dataclass(frozen=True)
class Measured(Architecture):
    """One module, with the `state` that its owner declares. Its only budget is the number of its parameters."""

    axes: ClassVar[Mapping[str, Axis]] = {SIZE: Axis((1,), MOST_PARAMETERS)}
    wraps_users_module: ClassVar[bool] = True
    module: Any
    title: str
    state: Any = None
    time_invariant: bool | None = None  # None where it is not tested, since nothing rests on it.

    def __post_init__(self) -> None:
        if not isinstance(self.module, Snapshot):
            object.__setattr__(self, "module", stored(self.module))
        if isinstance(self.state, list):  # As a record holds it.
            names = (field.name for field in fields(State))
            object.__setattr__(self, "state", State(**dict(zip(names, self.state, strict=False))))
        super().__post_init__()

    def identity(self) -> dict[str, Any]:
        state = self.state and [np.asarray(value).item() for value in astuple(self.state)]
        return self.parameters() | {"module": self.module.identity(), "state": state}

    @cached_property
    def label(self) -> str:
        return self.title

    @property
    def is_time_invariant(self) -> bool:
        return self.time_invariant is not False

    def ladder(self, axis: str, target: Any, horizon: Any) -> tuple[int, ...]:
        return (max(self.module.description.parameters, 1),)

    def count(self, budget: Budget, weights: Arrays) -> int:
        return self.module.description.parameters

    def carried_state(self, budget: Budget, signature: Signature) -> State | None:
        return self.state

    def build(self, budget: Budget, signature: Signature) -> "torch.nn.Module":
        import torch

        with torch.inference_mode(False):
            return copy.deepcopy(self.module.adapter)

    def initial(self, budget: Budget, signature: Signature, seed: int) -> "torch.nn.Module":
        return self.build(budget, signature)

    def restore(self, budget: Budget, signature: Signature, weights: Arrays) -> "torch.nn.Module":
        """The weights are part of the key, so they are the snapshot's."""
        import torch

        module = self.build(budget, signature)
        if not (units := _own_units(weights)):
            return module
        x_offset, x_scale, y_offset, y_scale = (torch.tensor(np.array(values)) for values in units)
        inner = with_hooks(module, lambda _, x: x * x_scale + x_offset, lambda _, y: (y - y_offset) / y_scale)
        return _enclosed(inner)

    def predict(self, budget: Budget, signature: Signature, weights: Arrays, x: Array) -> Array:
        if not (units := _own_units(weights)):
            return self.module.run(x)
        return (self.module.run(x * units.x_scale + units.x_offset) - units.y_offset) / units.y_scale


def _own_units(weights: Arrays) -> Units | None:
    return Units(*(weights[OWN_UNITS + name] for name in Units._fields)) if OWN_UNITS + "x_scale" in weights else None


def _enclosed(module: "torch.nn.Module") -> "torch.nn.Module":
    """A module without hooks of its own, so that those which a `Model` adds come outside these."""
    import torch

    from seqtheory.core.adapter import Reading, adapter

    return adapter(module, Reading("batch_first", 0), torch.float64)


@dataclass(frozen=True)
class AsGiven(Solver):
    """Hands over the state_dict of a `Measured` model, and the columns that describe it."""

    name: ClassVar[str] = "measured"
    weights: Any = None
    details: Any = None

    def identity(self) -> dict[str, Any]:
        """The architecture's key covers the weights."""
        return {}

    @cached_property
    def label(self) -> str:
        return self.name

    def declines(self, problem: Problem) -> str | None:
        return None if isinstance(problem.architecture, Measured) else "serves st.measure"

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        return {}

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        units, details = problem.target.units, Details(self.details or {})
        own = {OWN_UNITS + name: values for name, values in units._asdict().items()} if units else {}
        return (Solution(job, (self.weights or {}) | own, details) for job in jobs)
