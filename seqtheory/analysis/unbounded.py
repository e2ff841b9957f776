"""Why a sequence model has no lower bound, where a user would look for one."""

from collections.abc import Sequence
from contextlib import suppress

from seqtheory.analysis.curves import Curve, grouped
from seqtheory.core.architecture import State
from seqtheory.core.problem import Problem
from seqtheory.core.rounding import BITS
from seqtheory.core.target import DataTarget, KernelTarget
from seqtheory.engine.results import Results

MEAN_ERRORS = ("l2", "lp", "error_rate")


def unbounded(same_task: Sequence[Curve], results: Results) -> list[str]:
    """A sentence for each reason why architectures of this task have no positive lower bound at any budget."""
    reasons = {}
    for name, curves in grouped((c for c in same_task if c.points), _name).items():
        points = [point for curve in curves for point in curve.points]
        if any(point.lower or point.at_floor for point in points):
            continue
        with suppress(Exception):  # A plugin may be gone, and a report needs only the store.
            reasons[name] = _reason(results.problem(points[0].rows[0]["trial"]), curves[0])
    alike = grouped((name for name in reasons if reasons[name]), reasons.get)
    return [f"No lower bound for {', '.join(names)}: {reason}." for reason, names in alike.items()]


def _name(curve: Curve) -> str:
    return curve.architecture + " with budget.bits" * (BITS in curve.points[0].budget)


def _reason(problem: Problem, curve: Curve) -> str | None:
    target = problem.target
    if target.domain != "sequence":
        return None
    if isinstance(target, DataTarget):
        return "a recording does not tell its system's true map, so nothing can be proven of it"
    state = problem.architecture.carried_state(curve.points[0].budget, target.signature)
    if state is None:
        return "the bounds on a state's size need a declared state, which only a causal model can have"
    if state.size is None:
        return "the state grows with the input, and at these sizes no theorem here keeps it from holding all of it"
    if problem.norm in MEAN_ERRORS and not (state.affine or state.bits):
        return (
            "a few real numbers of unlimited precision can hold a long past, so their count alone does not limit a "
            f"mean error{_remedy(problem, state)}"
        )
    return "no theorem here gives a positive one for this target, norm and size"


def _remedy(problem: Problem, state: State) -> str:
    """The settings under which a state's size does limit the error."""
    if isinstance(problem.target, KernelTarget) and problem.norm == "l2":
        return ". It does with budget.bits" + ", or in norm=hinf" * state.continuous
    return ". It does with budget.bits" * (problem.norm == "error_rate")
