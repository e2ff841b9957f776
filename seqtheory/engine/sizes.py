"""The size of a model before it is fitted: its parameters, and the numbers that it carries from step to step."""

from typing import TYPE_CHECKING

import numpy as np

from seqtheory.core.architecture import TIED, Architecture, Budget, HasParameterCount
from seqtheory.core.model import Model
from seqtheory.core.problem import Problem
from seqtheory.core.target import DataTarget, Signature
from seqtheory.numerics.arrays import Arrays

if TYPE_CHECKING:
    import torch

HEAVY = 250_000  # Parameters. Up to here a build takes milliseconds, less than loading torch's meta kernels does.
MOST_BUILT = 30_000_000  # Parameters. Twice the width has four times as many, and is built twice: 2 GB in float64.


class TooLargeToCount(Exception):
    """Counting would take building a module that memory may not hold."""


def states(problem: Problem, budget: Budget) -> int | None:
    """The declared state's size; None if there is none, or it has no bound.

    A cache that grows is counted as the last scored step finds it: with an entry for each earlier step.
    """
    state = problem.architecture.carried_state(budget, problem.target.signature)
    if state is None:
        return None
    if state.size is not None:
        return int(state.size)
    steps = _steps(problem)
    return state.numbers(steps - 1) if steps else None


def _steps(problem: Problem) -> int | None:
    """The length of the longest run that is scored."""
    target = problem.target
    if isinstance(target, DataTarget):
        return problem.shared("longest test run", lambda: max(len(run.x) for run in target.segments("test")))
    return problem.horizon if isinstance(problem.horizon, int) else None


def recorded_states(problem: Problem, budget: Budget) -> int | None:
    """`states`, for a trial's record."""
    try:
        return states(problem, budget)
    except Exception:  # A plugin's faulty declaration must cost no trial. `seqtheory check` shows it.
        return None


class ParameterCounts:
    """The table's `parameters` by width, with the other axes held. Widths are asked for from small to large.

    Once a module is heavy, wider ones are built without storage, provided that this gave the same count for it.
    """

    def __init__(self, architecture: Architecture, signature: Signature) -> None:
        self.architecture, self.signature = architecture, signature
        self._built: dict[int, int] = {}
        self._shapes_suffice: bool | None = None

    def __call__(self, budget: Budget) -> int:
        """Raises whatever `build` does, where it refuses the budget."""
        if isinstance(self.architecture, HasParameterCount) and "parameter_count" in vars(type(self.architecture)):
            return self.architecture.parameter_count(budget, self.signature)
        if self._shapes_suffice:
            return self._from_shapes(budget)
        if any(width < budget["width"] and count > MOST_BUILT for width, count in self._built.items()):
            raise TooLargeToCount
        count = self._built[budget["width"]] = self._from_weights(budget)
        if count > HEAVY and self._shapes_suffice is None:
            try:
                self._shapes_suffice = self._from_shapes(budget) == count
            except Exception:  # Its `build` reads the values that it draws.
                self._shapes_suffice = False
        return count

    def _from_weights(self, budget: Budget) -> int:
        module = self.architecture.initial(budget, self.signature, 0)
        return Model(self.architecture, budget, self.signature, _as_if_fitted(module)).parameters

    def _from_shapes(self, budget: Budget) -> int:
        import torch

        with torch.random.fork_rng(devices=[]), torch.device("meta"):
            tensors = dict(self.architecture.build(budget, self.signature).named_parameters())
        weights = {name: np.broadcast_to(1j if t.is_complex() else 1.0, t.shape) for name, t in tensors.items()}
        return int(self.architecture.count(budget, weights))


def _as_if_fitted(module: "torch.nn.Module") -> Arrays:
    """The module's weights. One that starts at zero, as a bias does, is filled: some `count`s leave zeros out."""
    import torch

    weights: Arrays = {}
    seen = set()
    for name, tensor in module.state_dict(keep_vars=True).items():
        if not isinstance(tensor, torch.Tensor):
            continue
        if id(tensor) in seen:
            weights[TIED + name] = np.empty(0)
        seen.add(id(tensor))
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        weights[name] = array if array.any() else np.ones_like(array)
    return weights
