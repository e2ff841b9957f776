"""Each head's distance from the recurrences of each state size, and the size that it needs for a given error."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from seqtheory.core.problem import Effort
from seqtheory.families.mixers.bounds import ROUNDS
from seqtheory.families.mixers.numerics import blocks, overlap
from seqtheory.families.mixers.numerics.fit import fit
from seqtheory.families.mixers.solvers import SWEEPS
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.threads import pool_size

STACK_ENTRIES = 2**22  # Heads are stacked up to so many entries. The bound's search then takes about 200 MB a thread.


class Head(NamedTuple):
    """One head's Frobenius errors, as shares of `norm`, that of its matrix."""

    norm: float
    lower: Array
    """The bound for each number of states from 0."""
    errors: dict[int, float]
    """Those of the recurrences that were built, by their states."""
    substitute: Array
    """The matrix of one of them, in float32."""

    def bound(self, states: int) -> float:
        """The lower bound. It has reached 0 before the states outnumber the tokens."""
        return float(self.lower[min(states, len(self.lower) - 1)])

    def at_least(self, error: float) -> int:
        """No fewer states reach the error."""
        return int(np.count_nonzero(self.lower > error))

    def suffices(self, error: float) -> int | None:
        """The fewest states of a recurrence that was built, and reaches the error."""
        return min((states for states, reached in self.errors.items() if reached <= error), default=None)


class Plan(NamedTuple):
    """Bracket every size in `ladder`, keep the matrix of `states`, and search the size that reaches `error`."""

    ladder: Sequence[int]
    states: int
    error: float
    effort: Effort


def bracket_layers(
    attention: Mapping[int, Array], plan: Plan, progress: Callable[[float], None] = lambda done: None
) -> dict[int, list[Head]]:
    """The heads of each layer, on all cores."""
    stacks = []
    for layer, A in attention.items():
        count = min(len(A), math.ceil(A.size / STACK_ENTRIES))
        stacks += [(layer, stack) for stack in np.array_split(A, count)]
    heads: dict[int, list[Head]] = {layer: [] for layer in attention}
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(pool_size(len(stacks))) as pool:
        for index, found in enumerate(pool.map(lambda each: bracket(each[1], plan), stacks)):
            heads[stacks[index][0]] += found
            progress((index + 1) / len(stacks))
    return heads


def bracket(stack: Array, plan: Plan) -> list[Head]:
    """The heads of a stack (heads, tokens, tokens)."""
    A = stack.astype(np.float64)
    norms = np.linalg.norm(A, axis=(1, 2))
    units = np.where(norms > 0, norms, 1)[:, None, None]  # A sink may take all of a head's attention.
    A /= units
    lower, errors = blocks.staircase(A), {0: np.linalg.norm(np.tril(A, -1), axis=(1, 2))}
    for states in plan.ladder:
        levels = overlap.best_levels(A, states, ROUNDS[plan.effort])
        lower = np.maximum(lower, overlap.certified(A, states, levels))
        M, errors[states] = _built(A, states, plan.effort)
        if states == plan.states:
            substitutes = (units * M).astype(np.float32)
    heads = []
    for index, norm in enumerate(norms):
        own = {states: float(values[index]) for states, values in errors.items()}
        heads.append(Head(float(norm), lower[index], own, substitutes[index]))
        _search_between(A[index, None], heads[-1], plan)
    return heads


def _built(A: Array, states: int, effort: Effort) -> tuple[Array, Array]:
    """The constructed matrices, and their errors."""
    M = fit(A, states, SWEEPS[effort]).matrix()
    return M, np.linalg.norm(A - M, axis=(1, 2))


def _search_between(A: Array, head: Head, plan: Plan) -> None:
    """Add to the head's errors a size that suffices, between the last rung that does not and the first that does."""
    enough = head.suffices(plan.error)
    if not enough:
        return
    fewer = max(states for states in head.errors if states < enough)
    # Between two rungs, the error falls about exponentially.
    above, below = head.errors[fewer], max(head.errors[enough], np.finfo(float).eps)
    guess = math.ceil(fewer + (enough - fewer) * math.log(above / plan.error) / math.log(above / below))
    for states in range(max(guess, head.at_least(plan.error)), enough):
        head.errors[states] = _built(A, states, plan.effort)[1].item()
        if head.errors[states] <= plan.error:
            return
