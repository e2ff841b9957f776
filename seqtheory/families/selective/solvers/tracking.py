"""Exact automata for products in a group, in the bare layers that can hold them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from seqtheory.core.architecture import LOGITS, Budget, builds_own_module
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Problem
from seqtheory.core.solver import Job, Runtime, Solution, Solver
from seqtheory.core.tokens import HasGroup
from seqtheory.families.selective import automata
from seqtheory.families.selective.architectures import Selective
from seqtheory.families.selective.sizes import Layer, MambaLayer, MatrixLayer
from seqtheory.numerics.arrays import Array, Arrays

LEAD = 32.0  # Of the right logit, which leaves a wrong class the probability 1e-14.


@dataclass(frozen=True)
class ReflectionAutomaton(Solver):
    """Tracks a product in a group exactly, by the reflections or sign changes of a layer with negative eigenvalues."""

    family: ClassVar[str] = "construct"
    priority: ClassVar[int] = 5  # Below training, which is what `solver=auto` means for these.

    @classmethod
    def example(cls) -> dict[str, Any]:
        architecture = {"name": "deltanet", "bare": True, "negative_eigenvalues": True, "reflections": 2}
        return {"target": "group_product", "architecture": architecture, "width": [2, 3]}

    def declines(self, problem: Problem) -> str | None:
        architecture, target = problem.architecture, problem.target
        if not (isinstance(architecture, Selective) and builds_own_module(architecture) and architecture.bare):
            return "builds only bare gated linear recurrences"
        if not isinstance(target, HasGroup):
            return "needs the product in a group as its target"
        layer, R = architecture.layer(1, problem.target.signature), target.representation()
        if isinstance(layer, MatrixLayer) and not (layer.decay or layer.delta_rule):
            return "needs the eigenvalue -1, and linear attention has only 1"
        if not layer.negative:
            return "needs the eigenvalue -1: set architecture.negative_eigenvalues=true"
        if layer.taps > 1:
            return "needs architecture.taps=1"
        if isinstance(layer, MatrixLayer) and layer.delta_rule:
            needed = problem.shared("reflections", lambda: max(len(automata.reflections(each)) for each in R))
            return f"needs architecture.reflections={needed} for this group" if layer.writes < needed else None
        if automata.flips(R) is None:
            return "needs the delta rule for this group: a diagonal recurrence can change signs, but cannot rotate"
        if isinstance(layer, MatrixLayer) and layer.decay == "head" and layer.heads < R.shape[1]:
            return f"needs architecture.heads={R.shape[1]} for this group"
        return None

    def reads(self, problem: Problem, budget: Budget) -> dict[str, Any]:
        return {}

    def check(self, problem: Problem, budget: Budget, runtime: Runtime) -> None:
        layer, needed = _layer(problem, budget), cast(HasGroup, problem.target).representation().shape[1]
        uses_heads = isinstance(layer, MatrixLayer) and layer.mamba2
        if budget["width"] < needed and not uses_heads:
            raise InputError(f"The automaton for {problem.target.label} needs a budget.width of at least {needed}.")

    def solve(self, problem: Problem, jobs: Sequence[Job], runtime: Runtime) -> Iterator[Solution]:
        architecture, target = cast(Selective, problem.architecture), problem.target
        for job in jobs:
            tensors = architecture.initial(job.budget, target.signature, 0).state_dict()
            weights = {name: np.zeros(tensor.shape) for name, tensor in tensors.items()}
            outputs = _fill(weights, _layer(problem, job.budget), cast(HasGroup, target).representation())
            # Up to a shared term, a class's logit is minus the squared distance to its own output.
            sharpness = LEAD / automata.least_distance(outputs) ** 2
            weights["C"][:, : outputs.shape[1]] = 2 * sharpness * outputs
            weights["c"] = -sharpness * (outputs**2).sum(1)
            yield Solution(job, weights | {LOGITS: np.empty(0)}, architecture.diagnostic_columns(target, weights))


def _layer(problem: Problem, budget: Budget) -> Layer:
    return cast(Selective, problem.architecture).layer(budget["width"], problem.target.signature)


def _fill(weights: Arrays, layer: Layer, R: Array) -> Array:
    """The first channels of the layer's output for each product, once it holds the automaton."""
    if isinstance(layer, MatrixLayer) and layer.delta_rule:
        return automata.by_reflections(weights, layer, R)
    flipped = automata.flips(R)
    assert flipped is not None
    if isinstance(layer, MatrixLayer):
        return (
            automata.by_head_signs(weights, layer, flipped) if layer.mamba2 else automata.by_key_signs(weights, flipped)
        )
    return (automata.by_mamba if isinstance(layer, MambaLayer) else automata.by_min_gru)(weights, flipped)
