"""State tracking: the running product of elements of a group."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
import pydantic

from seqtheory.core.target import Signature
from seqtheory.core.tokens import UNSCORED, Cut, HasGroup, HasPendingAnswers, TokenTask
from seqtheory.families.tokens.numerics import groups
from seqtheory.numerics.arrays import Array

Scored = Literal["all", "last"]
USUAL_LENGTH = 16  # Training finds the rule far sooner on short words.


@dataclass(frozen=True, kw_only=True)
class WordProblem(TokenTask, HasGroup, HasPendingAnswers, ABC):
    """Independent uniform elements of a group, with the product so far as the label of `all` steps or the `last`."""

    has_fixed_count: ClassVar[bool] = True
    scored: Scored = "all"

    @abstractmethod
    def _group(self) -> groups.Group: ...

    def cayley_table(self) -> Array:
        return self._group().table

    def representation(self) -> Array:
        return self._group().matrices

    @property
    def signature(self) -> Signature:
        order = len(self.cayley_table())
        return Signature(order, order)

    @property
    def usual_length(self) -> int:
        return USUAL_LENGTH

    def draw(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        table = self.cayley_table()
        tokens = rng.integers(len(table), size=(batch, length))
        labels, covered = tokens.copy(), 1
        while covered < length:  # Each entry is the product of the last `covered` tokens.
            labels[:, covered:] = table[labels[:, :-covered], labels[:, covered:]]
            covered *= 2
        if self.scored == "last":
            labels[:, :-1] = UNSCORED
        return tokens, labels

    def pending_answers(self, length: int, held: int) -> Iterator[Cut]:
        """One element that is not held makes a product uniform. Early cuts find a cache at its smallest."""
        order = len(self.cayley_table())
        for steps in range(held + 1, length):
            share = 1.0 if self.scored == "last" else (steps - held) / length  # with a cut before each step so far
            yield Cut(steps, 1, order, math.log2(order), share)


@dataclass(frozen=True)
class Parity(WordProblem):
    """Random bits; the answer is whether the ones so far are odd in number."""

    def _group(self) -> groups.Group:
        return groups.group("Z2")


@dataclass(frozen=True)
class GroupProduct(WordProblem):
    """Random elements of a group; the answer is their product so far.

    `group` is Zn (cyclic), Sn (symmetric), An (alternating), or a product of them, such as A4xZ5.
    """

    group: Annotated[str, pydantic.AfterValidator(groups.canonical)] = "S3"

    def _group(self) -> groups.Group:
        return groups.group(self.group)
