"""Tasks that are scored at some steps of a sequence, and what constructions and bounds may ask of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from seqtheory.core.capability import Capability
from seqtheory.core.errors import InputError
from seqtheory.core.target import MAX_ENTRIES, Horizon, Loss, Target
from seqtheory.numerics.arrays import Array, Arrays

UNSCORED = -1
"""The label of a step at which no answer is due."""

USUAL_LENGTH = 64  # That of zoology's smallest example, which a CPU can train on.
MAX_LENGTH = 2**16  # A few hundred test sequences of this length are ten million steps of a model.
MAX_VOCABULARY = 2**16  # Over a language model's; one-hot vectors of this size fill half a megabyte each.
MAX_SAMPLE = 2**26  # Numbers in one dense sample, inputs and outputs together: 512 MB.
PREVIEW_STEPS = 128  # More cannot be told apart in one panel.


@dataclass(frozen=True)
class SequenceTask(Target, ABC):
    """Random sequences with answers that are due at some of their steps. The horizon is the length of a sequence."""

    domain: ClassVar[str] = "sequence"

    @abstractmethod
    def scored_sample(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array, Array]:
        """x (batch, time, inputs), y (batch, time, outputs), and which steps are scored. y is 0 at the others."""

    @property
    def usual_length(self) -> int:
        """The default horizon."""
        return USUAL_LENGTH

    def refuses(self, length: int) -> str | None:
        """Why no sequence has this length, as a clause ("needs an even length"); None if one does."""
        return None

    def check_length(self, length: int, key: str = "length") -> None:
        """Raise InputError for a length that cannot be drawn. `key` is the setting that asked for it."""
        longest = min(MAX_LENGTH, MAX_ENTRIES // sum(self.signature.channels))
        reason = f"takes sequences of at most {longest:,} steps" if length > longest else self.refuses(length)
        if reason:
            raise InputError(f"{key}={length}: {self.label} {reason}.")

    def horizon(self, requested: Horizon, norm: str) -> Horizon:
        if requested == "all":
            raise InputError(f"horizon=all: the horizon of {self.label} is the length of a sequence. Give a number.")
        length = int(requested or self.usual_length)
        self.check_length(length, "horizon")
        return length

    def sample(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        if batch * length * sum(self.signature.channels) > MAX_SAMPLE:
            raise InputError(f"{self.label}: {batch:,} sequences of {length:,} steps are over {MAX_SAMPLE:,} numbers.")
        return self.scored_sample(rng, batch, length)[:2]

    def preview_length(self, horizon: Horizon) -> int:
        """The horizon; where that is too long to draw, the usual length if it is shorter."""
        if not isinstance(horizon, int):
            return self.usual_length
        return horizon if horizon <= PREVIEW_STEPS else min(horizon, self.usual_length)


@dataclass(frozen=True)
class TokenTask(SequenceTask, ABC):
    """Tokens in, a class out at each scored step. A subclass needs only `signature` and `draw`.

    The signature is the number of tokens and the number of classes. A model reads each token as a one-hot vector, and
    its answer is its largest output.
    """

    default_norm: ClassVar[str] = "error_rate"
    training_loss: ClassVar[Loss] = "cross_entropy"
    has_fixed_count: ClassVar[bool] = False
    """Whether all sequences of one length have equally many scored steps. Saying so sharpens the test of a bound."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        """The tokens and the labels of independent sequences: integers (batch, length), with UNSCORED for no label."""

    def labelled(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array]:
        """`draw`, checked."""
        self.check_length(length)
        tokens, labels = map(np.asarray, self.draw(rng, batch, length))
        inputs, outputs = self.signature.channels
        for name, values, least, count in (("tokens", tokens, 0, inputs), ("labels", labels, UNSCORED, outputs)):
            if values.shape != (batch, length) or values.dtype.kind not in "biu":
                raise InputError(
                    f"{self.label}: draw() gave {name} of {values.dtype} and shape {values.shape}; "
                    f"expected integers of shape {(batch, length)}."
                )
            if values.min() < least or values.max() >= count:
                raise InputError(f"{self.label}: draw() gave {name} outside {least} to {count - 1}.")
        return tokens.astype(np.int64), labels.astype(np.int64)

    def scored_sample(self, rng: np.random.Generator, batch: int, length: int) -> tuple[Array, Array, Array]:
        tokens, labels = self.labelled(rng, batch, length)
        return one_hot(tokens, self.signature.inputs), one_hot(labels, self.signature.outputs), labels != UNSCORED

    def preview(self, horizon: Horizon) -> Arrays:
        """One sequence, by the numbers of its tokens and labels, and the steps that are `scored`."""
        tokens, labels = self.labelled(np.random.default_rng(0), 1, self.preview_length(horizon))
        return {"x": tokens.T.astype(float), "y": labels.T.astype(float), "scored": labels[0] != UNSCORED}


def one_hot(tokens: Array, count: int) -> Array:
    """Integers (...) as float64 (..., count). UNSCORED becomes a row of zeros."""
    vectors = np.zeros((*tokens.shape, count))
    np.put_along_axis(vectors, tokens[..., None], tokens[..., None] != UNSCORED, axis=-1)
    return vectors


class HasGroup(Capability):
    """Each token is an element of a finite group, and each label the product of the tokens so far. 0 is the identity.

    So from p = 0, reading the token g makes p = table[p, g], and that step's label, if it is scored, is p.
    """

    @abstractmethod
    def cayley_table(self) -> Array:
        """Integers (order, order): table[p, g] is the product after the token g, if it was p before."""

    @abstractmethod
    def representation(self) -> Array:
        """Distinct orthogonal matrices (order, d, d) of a small d, with R[table[p, g]] = R[g] @ R[p].

        So the state v <- R[g] v tracks the product. R[g] is a product of rank(I - R[g]) reflections.
        """


class RecallLayout(NamedTuple):
    """Where a task of recall keeps things. A key is stored with a value, and when it comes again the value is due.

    `keys` and `values` are input channels, and `answers` the output channel of each of `values`. A value comes `lag`
    steps after its key: 0 or 1. A sequence stores `pairs` distinct keys, each `passes` times.
    """

    keys: range
    values: range
    answers: range
    lag: int
    pairs: int
    passes: int = 1


class HasRecall(Capability):
    """The task is to recall values by their keys."""

    @abstractmethod
    def recall_layout(self) -> RecallLayout:
        """Its channels."""


class Cut(NamedTuple):
    """Answers that are due after a cut in time, and that only the state can carry across it.

    Given the inputs after the cut, those that `pending_answers` holds fixed, and whatever else the task chooses to
    condition on, the `answers` form one of 2^`entropy` equally likely lists, each entry one of `symbols` classes.
    If they are `fed_back`, each is shown once it has been given, and is left out of that condition.

    The model has read at most `steps` inputs at the cut. These answers are, on average, the `share` of all scored
    steps. Several cuts that are alike, and have no answer in common, count as one with the sum of their shares.
    """

    steps: int
    answers: int
    symbols: int
    entropy: float
    share: float = 1.0
    fed_back: bool = False


class HasPendingAnswers(Capability):
    """A token task that says what a model must remember. Lower bounds rest on it."""

    @abstractmethod
    def pending_answers(self, length: int, held: int) -> Iterable[Cut]:
        """Cuts to choose the best from, with the last `held` inputs before each held fixed too."""


class ValueCut(NamedTuple):
    """Real answers that only the state can carry across a cut after `steps` inputs.

    Given the keys and the held inputs, they are `numbers` independent standard normal values, on which no later input
    depends. The squared error of each enters the task's mean squared error with the same `weight`.
    """

    steps: int
    numbers: int
    weight: float


class HasPendingValues(Capability):
    """A task with real answers that says what a model must remember. Lower bounds rest on it."""

    @abstractmethod
    def pending_values(self, length: int, held: int) -> ValueCut:
        """The best cut, with the last `held` inputs before it held fixed."""
