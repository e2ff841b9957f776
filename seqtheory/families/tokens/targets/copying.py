"""Copying: say again, in order, the symbols that were shown."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from seqtheory.core.component import Count
from seqtheory.core.target import Signature
from seqtheory.core.tokens import MAX_VOCABULARY, UNSCORED, USUAL_LENGTH, Cut, HasPendingAnswers, TokenTask
from seqtheory.families.tokens.numerics.choices import distinct
from seqtheory.numerics.arrays import Array

Symbols = Annotated[int, pydantic.Field(ge=2, le=MAX_VOCABULARY)]


@dataclass(frozen=True)
class TokenCopy(TokenTask, HasPendingAnswers):
    """A start token, random symbols and a separator, from which on the same symbols are due in order.

    A sequence of T steps copies (T - 1) // 2 symbols. With `feedback`, each answer is the next input, as it is for a
    language model; without, the separator repeats.
    """

    has_fixed_count: ClassVar[bool] = True
    symbols: Symbols = 26
    feedback: bool = True

    @property
    def signature(self) -> Signature:
        return Signature(self.symbols + 2, self.symbols)

    @property
    def usual_length(self) -> int:
        return 21  # Ten symbols, the fewest that Jelassi et al. test on.

    def refuses(self, length: int) -> str | None:
        return "needs at least 3 steps" if length < 3 else None

    def draw(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        count, start, separator = (length - 1) // 2, self.symbols, self.symbols + 1
        shown = rng.integers(self.symbols, size=(batch, count))
        tokens, labels = np.full((batch, length), separator), np.full((batch, length), UNSCORED)
        tokens[:, 0] = start
        tokens[:, 1 : count + 1] = shown
        labels[:, count + 1 : 2 * count + 1] = shown
        if self.feedback:
            tokens[:, count + 2 :] = labels[:, count + 1 : -1]
        return tokens, labels

    def pending_answers(self, length: int, held: int) -> Iterator[Cut]:
        """The cut comes once the last symbol has left the held inputs. Each step of that wait loses an answer."""
        count = (length - 1) // 2
        if (left := count - held) > 0:
            entropy = left * math.log2(self.symbols)
            yield Cut(count + 1 + held, left, self.symbols, entropy, left / count, self.feedback)


@dataclass(frozen=True)
class SelectiveCopy(TokenTask, HasPendingAnswers):
    """`tokens` random symbols at random places among blanks, a marker, and then blanks at which they are due in order.

    A longer sequence has more blanks among the symbols.
    """

    has_fixed_count: ClassVar[bool] = True
    tokens: Count = 8
    symbols: Symbols = 14

    @property
    def signature(self) -> Signature:
        return Signature(self.symbols + 2, self.symbols)

    @property
    def usual_length(self) -> int:
        return max(USUAL_LENGTH, 4 * self.tokens)

    def refuses(self, length: int) -> str | None:
        least = 2 * self.tokens + 1
        return f"needs at least {least} steps to copy {self.tokens} tokens" if length < least else None

    def draw(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        blank, marker, marked = self.symbols, self.symbols + 1, length - self.tokens - 1
        shown = rng.integers(self.symbols, size=(batch, self.tokens))
        tokens, labels = np.full((batch, length), blank), np.full((batch, length), UNSCORED)
        np.put_along_axis(tokens, np.sort(distinct(rng, batch, self.tokens, marked)), shown, axis=1)
        tokens[:, marked] = marker
        labels[:, marked + 1 :] = shown
        return tokens, labels

    def pending_answers(self, length: int, held: int) -> Iterator[Cut]:
        """The held inputs begin with the marker, at which no answer is due."""
        if (left := self.tokens - max(held - 1, 0)) > 0:
            steps = length - self.tokens - 1 + held
            yield Cut(steps, left, self.symbols, left * math.log2(self.symbols), left / self.tokens)
