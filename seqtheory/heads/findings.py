"""What `attention` found, as tables and as sentences."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

LIMITS = (
    "The lower bounds are on each head's attention matrix, on this text. They do not bound its output: a smaller state "
    "may match that on these values, or with others. The constructions see a head's whole matrix: they show that a "
    "state is large enough, and are no trained layers. Neither says what a student's loss would be."
)
LEAK = (
    "The matrices put in are those fitted to the unchanged model on this same text, and the layers that are kept "
    "attend anew. A fit knows the later tokens, so the changed model is not causal, and its loss may flatter it. A "
    "distilled student may do better or worse."
)
EFFECTS = ["loss_change", "loss_se", "divergence"]
CLEAR = 2  # Standard errors, within which a difference in loss is called unclear.


@dataclass(frozen=True, eq=False)
class Findings:
    """The heads of `model` on `tokens` tokens. Errors are Frobenius distances, as shares of the head's own norm.

    `loss` is the unchanged model's, in nats a token. Layers are ranked and replaced at `states` states a head.
    """

    model: str
    tokens: int
    error: float
    states: int
    loss: float
    table: "pd.DataFrame"
    """A row for each head and state size: `layer`, `head`, `norm`, `states`, `lower`, `error`."""
    needs: "pd.DataFrame"
    """A row for each head: `layer`, `head`, and the states for the error, `at_least` and `suffices`."""
    layers: "pd.DataFrame"
    """A row for each layer, the first to keep first: `rank`, `layer`, `lower`, `error`, and its loss columns."""
    replacements: "pd.DataFrame"
    """A row for each `order` and number of `replaced` layers, with the `layers` and the effect."""

    @property
    def ranking(self) -> list[int]:
        """The layers, from the one that is farthest from a recurrence, and so the first to keep as attention."""
        return self.layers["layer"].tolist()

    def on_heads(self) -> str:
        """How many states the heads need."""
        enough, beyond = self.needs["suffices"] <= self.states, self.needs["at_least"] > self.states
        undecided = len(self.needs) - enough.sum() - beyond.sum()
        return (
            f"{self.model} has {len(self.needs)} heads in {len(self.layers)} layers with attention. On {self.tokens} "
            f"tokens, for a relative error of {self.error:g} in its matrix, a state of size {self.states} suffices "
            f"for {enough.sum()} of them, is proven too small for {beyond.sum()}, and is undecided for {undecided}."
        )

    def on_ranking(self) -> str:
        """The ranking, and what of it is proven."""
        lower, error = self.layers["lower"].to_numpy(), self.layers["error"].to_numpy()
        proven = [str(count) for count in range(1, len(lower)) if lower[:count].min() > error[count:].max()]
        text = (
            f"By their distance from recurrences of state size {self.states}, the layers to keep as attention are, "
            f"in order: {', '.join(map(str, self.ranking))}."
        )
        return text + f" The first k are proven to be the k farthest for k = {', '.join(proven)}." * bool(proven)

    def on_loss(self) -> str:
        """Whether following the ranking cost less than going against it."""
        changes = self.replacements.pivot(index="replaced", columns="order", values=EFFECTS)
        text = (
            f"The model's loss is {self.loss:.3f} nats a token. With the constructed matrices in every layer, it "
            f"changes by {changes['loss_change', 'ranking'].iloc[-1]:+.3f}."
        )
        partial = changes.iloc[:-1]
        gain = partial["loss_change", "reverse"] - partial["loss_change", "ranking"]
        margin = CLEAR * partial["loss_se"].sum(axis=1)  # The sum covers any correlation of the two.
        better, worse = (gain > margin).sum(), (gain < -margin).sum()
        closer = (partial["divergence", "ranking"] < partial["divergence", "reverse"]).sum()
        comparison = (
            " With some layers replaced, keeping the ranking's first ones gives a clearly lower loss than keeping its "
            f"last ones at {better} of {len(gain)} counts, a clearly higher one at {worse}, and no clear difference at "
            f"{len(gain) - better - worse}. It moves the predictions less, by their divergence, at {closer}."
        )
        return text + comparison * bool(len(gain))

    def __str__(self) -> str:
        return "\n\n".join([self.on_heads(), self.on_ranking(), LIMITS, self.on_loss(), LEAK])
