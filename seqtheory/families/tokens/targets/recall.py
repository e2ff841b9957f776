"""Recall: give the value that was shown with a key."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from seqtheory.core.component import Count, Positive
from seqtheory.core.errors import InputError
from seqtheory.core.target import Horizon, Signature
from seqtheory.core.tokens import (
    MAX_VOCABULARY,
    UNSCORED,
    Cut,
    HasPendingAnswers,
    HasPendingValues,
    HasRecall,
    RecallLayout,
    SequenceTask,
    TokenTask,
    ValueCut,
    one_hot,
)
from seqtheory.families.tokens.numerics.choices import distinct, weighted
from seqtheory.numerics.arrays import Array, Arrays

Size = Annotated[int, pydantic.Field(ge=1, le=MAX_VOCABULARY)]
USUAL_VOCABULARY = 256  # That of zoology's smallest example.


@dataclass(frozen=True)
class Recall(TokenTask, HasRecall, HasPendingAnswers):
    """Multi-query associative recall (MQAR), as zoology defines it.

    Distinct keys from 1 .. V/2 - 1 alternate with distinct values from V/2 .. V - 1, `passes` times over. The rest of
    the sequence has a slot at every other step. Each key is asked once, in a slot j = 1, 2, ... drawn with the weight
    j^(power - 1), and its value is due at that step. Other steps hold uniform tokens, or 0 without `random_filler`.
    The default length is the shortest, and the vocabulary V is 256 or twice that length, whichever is more.
    """

    has_fixed_count: ClassVar[bool] = True
    pairs: Size = 4
    vocabulary: Size | None = None
    power: Positive = 0.01
    random_filler: bool = True
    passes: Count = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.recall_layout().keys) < self.pairs:
            least = 2 * self.pairs + 2
            raise InputError(f"target recall: {self.pairs} distinct keys need a vocabulary of at least {least}.")

    @property
    def _shown(self) -> int:
        """The steps before the first slot."""
        return 2 * self.pairs * self.passes

    @property
    def _shortest(self) -> int:
        return self._shown + 2 * self.pairs

    @property
    def signature(self) -> Signature:
        vocabulary = self.vocabulary or max(USUAL_VOCABULARY, 2 * self._shortest)
        return Signature(vocabulary, vocabulary)

    @property
    def usual_length(self) -> int:
        return self._shortest

    def refuses(self, length: int) -> str | None:
        fits = length >= self._shortest and length % 2 == 0
        return None if fits else f"needs an even length of at least {self._shortest} for {self.pairs} pairs"

    def recall_layout(self) -> RecallLayout:
        vocabulary = self.signature.inputs
        values = range(vocabulary // 2, vocabulary)
        return RecallLayout(range(1, vocabulary // 2), values, values, 1, self.pairs, self.passes)

    def draw(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        layout, shown = self.recall_layout(), self._shown
        keys = layout.keys.start + distinct(rng, batch, self.pairs, len(layout.keys))
        values = layout.values.start + distinct(rng, batch, self.pairs, len(layout.values))
        slots = np.arange(1, (length - shown) // 2 + 1)
        asked = shown + 2 * weighted(rng, batch, self.pairs, (self.power - 1) * np.log(slots))
        tokens = rng.integers(self.signature.inputs if self.random_filler else 1, size=(batch, length))
        tokens[:, :shown:2] = np.tile(keys, self.passes)
        tokens[:, 1:shown:2] = np.tile(values, self.passes)
        labels = np.full((batch, length), UNSCORED)
        np.put_along_axis(tokens, asked, keys, axis=1)
        np.put_along_axis(labels, asked, values, axis=1)
        return tokens, labels

    def pending_answers(self, length: int, held: int) -> Iterator[Cut]:
        """The cut comes once the last value has left the held inputs. Every other step of that wait may be a query."""
        symbols = len(self.recall_layout().values)
        if (left := self.pairs - math.ceil(held / 2)) > 0:
            yield Cut(self._shown + held, left, symbols, math.log2(math.perm(symbols, left)), left / self.pairs)


@dataclass(frozen=True)
class Induction(TokenTask, HasRecall, HasPendingAnswers):
    """Random symbols with a marker at a random step and at the last, where the symbol that followed it is due."""

    has_fixed_count: ClassVar[bool] = True
    symbols: Annotated[int, pydantic.Field(ge=2, le=MAX_VOCABULARY)] = 19

    @property
    def signature(self) -> Signature:
        return Signature(self.symbols + 1, self.symbols)

    @property
    def usual_length(self) -> int:
        return 30  # With 20 tokens in all, the size in the H3 paper.

    def refuses(self, length: int) -> str | None:
        return "needs at least 3 steps" if length < 3 else None

    def recall_layout(self) -> RecallLayout:
        return RecallLayout(range(self.symbols, self.symbols + 1), range(self.symbols), range(self.symbols), 1, 1)

    def draw(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        tokens, labels = rng.integers(self.symbols, size=(batch, length)), np.full((batch, length), UNSCORED)
        rows, marked = np.arange(batch), rng.integers(length - 2, size=batch)
        tokens[rows, marked] = tokens[:, -1] = self.symbols
        labels[:, -1] = tokens[rows, marked + 1]
        return tokens, labels

    def pending_answers(self, length: int, held: int) -> Iterator[Cut]:
        """A cut counts the sequences whose answer has been shown by then, and is no longer held."""
        for steps in range(held + 2, length):
            yield Cut(steps, 1, self.symbols, math.log2(self.symbols), (steps - held - 1) / (length - 2))


@dataclass(frozen=True)
class ValueRecall(SequenceTask, HasRecall, HasPendingValues):
    """Keys with standard normal values of `dimension` numbers; then each key again, at which its value is due.

    The input is a one-hot key, the value, and a flag that marks a query. There are `keys` keys in all, by default as
    many as `pairs`. With `separate`, a value comes in the step after its key. Keys are shown and asked in random order.
    A short sequence asks only some of them, and a long one has empty steps before the queries.
    """

    pairs: Size = 8
    dimension: Size = 1
    keys: Size | None = None
    separate: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keys and self.keys < self.pairs:
            raise InputError(f"target value_recall: keys={self.keys} are too few for pairs={self.pairs}.")

    @property
    def _stride(self) -> int:
        return 2 if self.separate else 1

    @property
    def _shown(self) -> int:
        """The steps that show the pairs."""
        return self._stride * self.pairs

    @property
    def signature(self) -> Signature:
        return Signature(self.recall_layout().values.stop + 1, self.dimension)

    @property
    def usual_length(self) -> int:
        return self._shown + self.pairs

    def refuses(self, length: int) -> str | None:
        return f"needs at least {self._shown + 1} steps for {self.pairs} pairs" if length <= self._shown else None

    def recall_layout(self) -> RecallLayout:
        keys = self.keys or self.pairs
        values = range(keys, keys + self.dimension)
        return RecallLayout(range(keys), values, range(self.dimension), self._stride - 1, self.pairs)

    def scored_sample(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array, Array]:
        self.check_length(length)
        layout, queries = self.recall_layout(), min(length - self._shown, self.pairs)
        count = len(layout.keys)
        keys = distinct(rng, batch, self.pairs, count)
        values = rng.standard_normal((batch, self.pairs, self.dimension))
        asked = np.arange(batch)[:, None], distinct(rng, batch, queries, self.pairs)
        x, y = (np.zeros((batch, length, channels)) for channels in self.signature.channels)
        x[:, : self._shown : self._stride, :count] = one_hot(keys, count)
        x[:, layout.lag : self._shown : self._stride, count:-1] = values
        x[:, -queries:, :count] = one_hot(keys[asked], count)
        x[:, -queries:, -1] = 1
        y[:, -queries:] = values[asked]
        return x, y, x[..., -1] == 1

    def pending_values(self, length: int, held: int) -> ValueCut:
        """Empty steps before the queries push values out of the held inputs at no cost."""
        waited = min(held, max(length - self.usual_length, 0))
        left = max(self.pairs - math.ceil((held - waited) / self._stride), 0)
        return ValueCut(self._shown + waited, left * self.dimension, 1 / self.pairs)

    def preview(self, horizon: Horizon) -> Arrays:
        """One sequence: the first number of each value, where it is shown and where it is due."""
        x, y, scored = self.scored_sample(np.random.default_rng(0), 1, self.preview_length(horizon))
        return {"x": x[0, :, self.recall_layout().values.start, None], "y": y[0, :, :1], "scored": scored[0]}
