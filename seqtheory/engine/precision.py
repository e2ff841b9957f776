"""`budget.bits`: which models can have their state rounded, and the problem in which they are scored."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from seqtheory.core.architecture import Architecture, Budget, HasWindow
from seqtheory.core.problem import Problem
from seqtheory.core.rounding import BITS, Rounded
from seqtheory.core.stepping import can_step
from seqtheory.core.target import DEFAULT_STEPS
from seqtheory.engine.budgets import integers
from seqtheory.numerics.fixed_point import MAX_BITS

MAX_NUMBERS = 2**16  # Each is rounded at each of half a million test steps, which then takes minutes.
LONG_RUN = 2048  # From this length on, the fewest test runs that a norm takes have more steps than that.


def precisions(given: Mapping[str, Any], architecture: Architecture) -> list[int | None]:
    """The values of `budget.bits`; None is the unrounded trial. An axis of that name is the architecture's own."""
    if BITS not in given or BITS in architecture.axes:
        return [None]
    is_list = isinstance(given[BITS], Iterable) and not isinstance(given[BITS], str)
    values = list(given[BITS]) if is_list else [given[BITS]]
    numbers = [value for value in values if value is not None]
    if values and not numbers:
        return [None]
    unrounded = [None] if len(numbers) < len(values) else []
    return [*unrounded, *integers(f"budget.{BITS}", numbers, 1, MAX_BITS, ", or null for no rounding")]


def rounded(problem: Problem) -> Problem:
    """The problem that norms and bounds see, at any number of bits."""
    return replace(problem, architecture=Rounded(problem.architecture))


def not_roundable(problem: Problem, budget: Budget) -> str | None:
    """Why the state of a model of this budget cannot be rounded; None if it can."""
    architecture, signature = problem.architecture, problem.target.signature
    state = architecture.carried_state(budget, signature) if architecture.is_causal else None
    if state is None or state.numbers(1) is None:
        return f"budget.bits rounds the state that an architecture declares, and {architecture.name} declares none"
    length = _run_length(problem, budget)
    numbers, most = state.numbers(length // 2) or 0, MAX_NUMBERS * LONG_RUN // max(length, LONG_RUN)
    if numbers > most:
        return (
            f"budget.bits rounds at most {most:,} numbers on runs of {length:,} steps, and this {architecture.name} "
            f"carries {numbers:,}"
        )
    try:
        has_step = problem.shared("can step", lambda: can_step(architecture.initial(budget, signature, 0)))
    except NotImplementedError:  # It has no module, only `predict` on arrays.
        has_step = False
    if not has_step:
        return f"budget.bits needs a module with step(state, x), in those very names, and {architecture.name} has none"
    return None


def _run_length(problem: Problem, budget: Budget) -> int:
    """Roughly that of the scored runs. On all lags they hold a window twice."""
    if isinstance(problem.horizon, int):
        return problem.horizon
    window = problem.architecture.window(budget) if isinstance(problem.architecture, HasWindow) else None
    return 2 * window if window else DEFAULT_STEPS
