"""What a small state must forget of a task's answers. docs/tokens.md has the proofs."""

import math
from abc import ABC
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

from seqtheory.core.architecture import Budget, State
from seqtheory.core.bound import Bound, Claim
from seqtheory.core.capability import is_outdated
from seqtheory.core.problem import Problem
from seqtheory.core.tokens import Cut, HasPendingAnswers, HasPendingValues, ValueCut
from seqtheory.numerics.information import cell_bits, fano

ROUNDED_DOWN = 1 - 1e-12  # allows for the rounding of a few products and powers


@dataclass(frozen=True)
class AnswerBound(Bound, ABC):
    """A lower bound on the error rate of a token task, from its best cut."""

    side = "lower"

    def declines(self, problem: Problem) -> str | None:
        if _declares(problem, HasPendingAnswers, "pending_answers") and problem.norm == "error_rate":
            return None
        return "needs a token task that declares its pending answers, in error_rate"

    def cuts(self, problem: Problem, held: int) -> list[Cut]:
        """The task's cuts on the problem's horizon."""
        task, length = cast(HasPendingAnswers, problem.target), cast(int, problem.horizon)
        return problem.shared(("cuts", held), lambda: list(task.pending_answers(length, held)))


@dataclass(frozen=True)
class AnswersInBits(AnswerBound):
    """A state of B bits gets answers wrong that have more entropy than that.

    If N answers from V symbols are due after a cut, and have the entropy E given all later inputs but those that feed
    them back, their mean error rate e satisfies N (h2(e) + e log2(V - 1)) >= E - B (Fano), and N e >= 1 - 2^(B - E).
    B counts every number of the state at the cut, buffers and cache included, at the bits that it is rounded to.
    """

    source = "N2"

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": "selective_copy", "architecture": "gru", "width": [1, 2], "bits": 2}

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        state = _state(problem, budget)
        if state is None or state.bits is None or state.numbers(1) is None:
            return None
        errors = (_least_error(cut, _bits(state, cut.steps)) for cut in self.cuts(problem, 0))
        return Claim(max(errors, default=0.0))


@dataclass(frozen=True)
class AffineArgmax(AnswerBound):
    """Logits that are affine in m real numbers give only so many lists of answers, in exact arithmetic.

    Hold the later inputs fixed, and those in a short convolution's buffer. Then N answers from V symbols depend only on
    the state's cell among n = N V (V - 1) / 2 hyperplanes, and N2 holds with B = log2 sum_{i <= m} C(n, i). Answers
    that are fed back are not covered.
    """

    source = "N4"

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": "selective_copy", "architecture": "linear_rnn"}

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        state = _state(problem, budget)
        if state is None or (size := _affine_size(state)) is None:
            return None
        cuts = self.cuts(problem, state.span - 1)
        if cuts and all(cut.fed_back for cut in cuts):
            return None
        errors = (
            _least_error(cut, cell_bits(cut.answers * math.comb(cut.symbols, 2), size))
            for cut in cuts
            if not cut.fed_back and size < cut.entropy  # Otherwise the cells outnumber the lists.
        )
        return Claim(max(errors, default=0.0))


@dataclass(frozen=True)
class ValueBound(Bound, ABC):
    """A lower bound on the RMS error of a task with real answers."""

    side = "lower"

    def declines(self, problem: Problem) -> str | None:
        if _declares(problem, HasPendingValues, "pending_values") and problem.norm == "l2":
            return None
        return "needs a task that declares its pending values, in l2"

    def cut(self, problem: Problem, held: int) -> ValueCut:
        """The task's cut on the problem's horizon."""
        return cast(HasPendingValues, problem.target).pending_values(cast(int, problem.horizon), held)


@dataclass(frozen=True)
class ValuesInBits(ValueBound):
    """A state of B bits gives back n independent standard normal values with a mean square error of 2^(-2B/n) or more.

    That is Shannon's distortion-rate function. B counts every number of the state at the cut, at its rounded bits.
    """

    source = "N2"

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": "value_recall", "architecture": "gru", "width": [1, 2], "bits": 2}

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        state, cut = _state(problem, budget), self.cut(problem, 0)
        if state is None or state.bits is None or state.numbers(1) is None or not cut.numbers:
            return None
        return Claim(ROUNDED_DOWN * math.sqrt(cut.weight * cut.numbers) * 2 ** (-_bits(state, cut.steps) / cut.numbers))


@dataclass(frozen=True)
class AffineValues(ValueBound):
    """Outputs that are affine in m real numbers miss n independent values of unit variance by n - m in squared error.

    So for N pairs with values in R^d, the mean square error of a query is at least d - m / N. Neither a short
    convolution's buffer nor the values that it spans are counted.
    """

    source = "N3"

    @classmethod
    def example(cls) -> dict[str, Any]:
        return {"target": "value_recall", "architecture": "linear_rnn"}

    def evaluate(self, problem: Problem, budget: Budget) -> Claim | None:
        state = _state(problem, budget)
        if state is None or (size := _affine_size(state)) is None:
            return None
        cut = self.cut(problem, state.span - 1)
        return Claim(ROUNDED_DOWN * math.sqrt(cut.weight * max(cut.numbers - size, 0)))


def _declares(problem: Problem, capability: type, promise: str) -> bool:
    """Whether the task makes the promise, and of the sequences that it draws now."""
    is_inherited = is_outdated(type(problem.target), promise, "draw", "labelled", "scored_sample")
    return isinstance(problem.target, capability) and not is_inherited


def _state(problem: Problem, budget: Budget) -> State | None:
    return problem.architecture.carried_state(budget, problem.target.signature)


def _bits(state: State, steps: int) -> int:
    """Of a rounded state of known size, once `steps` inputs are read."""
    return cast(int, state.bits) * cast(int, state.numbers(steps))


def _affine_size(state: State) -> int | None:
    """The numbers that the outputs are affine in, given the buffer; None if they are not."""
    return state.size - state.buffered if state.affine and state.size is not None else None


def _least_error(cut: Cut, bits: float) -> float:
    """What the cut's answers add to the error rate, if the state tells apart at most 2^bits cases."""
    return ROUNDED_DOWN * cut.share * _least_rate(cut.answers, cut.symbols, cut.entropy - bits)


@lru_cache(maxsize=1)  # A group has a cut at every step, and a state of fixed size misses as much at each.
def _least_rate(answers: int, symbols: int, missing: float) -> float:
    """Fano's bound, or the chance of one mistake, which is the better bound for a single answer."""
    rounding = (1 - ROUNDED_DOWN) * answers * math.log2(symbols)
    if missing <= rounding:
        return 0.0
    return max(fano(answers, symbols, missing), (1 - 2 ** (rounding - missing)) / answers)
