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
from seqtheory.families.mixers.numerics.fit import fit, mirrored
from seqtheory.families.mixers.solvers import SWEEPS
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.tap_norms import EPSILON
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
        # The mirrored matrix is as far from n states, and its levels serve the construction too.
        levels = overlap.best_levels(mirrored(A), states, ROUNDS[plan.effort])
        lower = np.maximum(lower, overlap.certified(mirrored(A), states, levels))
        M, errors[states] = _built(A, states, plan.effort, levels)
        if states == plan.states:
            substitutes = (units * M).astype(np.float32)
    heads = []
    for index, norm in enumerate(norms):
        own = {states: float(values[index]) for states, values in errors.items()}
        heads.append(Head(float(norm), lower[index], own, substitutes[index]))
    _search_between(A, heads, plan)
    return heads


def _built(A: Array, states: int, effort: Effort, levels: Array | None = None) -> tuple[Array, Array]:
    """The constructed matrices, and their errors."""
    M = fit(A, states, SWEEPS[effort], levels).matrix()
    return M, np.linalg.norm(A - M, axis=(1, 2))


def _search_between(A: Array, heads: list[Head], plan: Plan) -> None:
    """Try the sizes between rungs, from each head's guess up to the first that suffices, and note their errors."""
    guesses = [_guess(head, plan.error) for head in heads]
    for states in range(1, max(plan.ladder)):
        wanting = [i for i, head in enumerate(heads) if guesses[i] <= states < (head.suffices(plan.error) or 0)]
        if wanting:
            for index, error in zip(wanting, _built(A[wanting], states, plan.effort)[1], strict=True):
                heads[index].errors[states] = float(error)


def _guess(head: Head, error: float) -> int:
    """The size that reaches the error, were it to fall exponentially between rungs; 0 if none is to be searched."""
    enough = head.suffices(error)
    if not enough:
        return 0
    fewer = max(states for states in head.errors if states < enough)
    above, below = head.errors[fewer], max(head.errors[enough], EPSILON)
    guess = fewer + math.ceil((enough - fewer) * math.log(above / error) / math.log(above / below))
    return max(guess, head.at_least(error))
