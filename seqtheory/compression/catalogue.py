"""What is known of a bank: each channel's lower bounds, and the best model found for each number of states."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqtheory.compression.banks import Bank
from seqtheory.compression.lattice import angles_of
from seqtheory.compression.objectives import Fits, models_at_once
from seqtheory.compression.refinement import with_poles
from seqtheory.compression.search import Search
from seqtheory.compression.sections import SPARE_RANK, Section
from seqtheory.core.errors import BoundViolation, InputError
from seqtheory.core.progress import progress
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.blocks import slices
from seqtheory.numerics.systems.realisation import Subspace

if TYPE_CHECKING:
    from seqtheory.compression.layer import CompressedLayer

POOL = 16  # Parts that are searched together. A few models take many more steps than the rest, and then share them.
NEAREST = {"float64": 1e-12, "float32": 5e-7}  # To the circle: rounding must not carry a pole across it.
DAMPING_SHARE = 0.03  # Over the window a mode loses at least this share of the relative error. It costs under 1% of it.
LEAST_RESTRAINT = {"float64": 1e-11, "float32": 1e-6}  # A model's norm past the window costs about this in rounding.
LONGEST_LIFE = 2**24  # Lags: eight time constants of the slowest pole that float32 is given.
FADED = 0.1  # Of the error. What is left of a kernel is then too small for its rounding to show.
ROUNDING = 1e-11  # Of a kernel's norm: by so much a measured error may be below its bound.


class Model(NamedTuple):
    """One channel's poles, in sections, and its readout in the bank's units."""

    poles: Array
    readout: Array


class Catalogue:
    """`lower` and `errors` are (channels, states), in the bank's units. An error is infinite where no model was fitted.

    Models have up to `most` states, and `lower` goes a little further. Its entries for the `wanted` states get more
    work. A model's norm on all lags is at most `max_growth` times its kernel's.
    """

    def __init__(self, bank: Bank, most: int, wanted: Sequence[int], dtype: str, max_growth: float) -> None:
        self.bank, self.most, self.dtype, self._max_growth = bank, most, dtype, max_growth
        self.channels = np.arange(len(bank.units))
        self.lower = np.zeros((len(self.channels), most + SPARE_RANK))
        self.errors = np.full((len(self.channels), most + 1), np.inf)
        self.is_searched = np.zeros(self.errors.shape, bool)
        self._models: list[dict[int, Model]] = [{0: Model(np.zeros(0), np.zeros(0))} for _ in self.channels]
        self._subspaces: list[Subspace] = []
        with progress(len(self.channels), "channels bounded", lambda: len(self._subspaces)):
            for channel in range(len(self.channels)):
                taps, slack = bank.known(channel)
                section = Section(taps, most)
                self.lower[channel] = np.maximum(section.lower_bounds(self.lower.shape[1], wanted) - slack, 0)
                objective = bank.objective(np.array([channel]))
                self.errors[channel, 0], self._entries = objective.norms[0], objective.entries
                self._subspaces.append(section.subspace())

    def fit(self, channels: Array, states: Array, thorough: bool, enough: Array | None = None) -> None:
        """Fit each channel with its number of states. A `thorough` search stops at an error that is `enough`."""
        floors, done = np.zeros(len(self.channels)) if enough is None else enough, [0]
        with progress(len(channels), "channels fitted", lambda: done[0]):
            for count, batch in self._batches(channels, states, POOL):
                if count:
                    self._fit(batch, count, thorough, floors[batch])
                self.is_searched[batch, count] |= thorough
                done[0] += len(batch)

    def _batches(self, channels: Array, states: Array, parts: int = 1) -> Iterator[tuple[int, Array]]:
        for count in np.unique(states).tolist():
            same, size = channels[states == count], parts * models_at_once(self._entries, count)
            yield from ((count, same[part]) for part in slices(len(same), size))

    def _fit(self, channels: Array, states: int, thorough: bool, enough: Array) -> None:
        objective, lower = self.bank.objective(channels), self.lower[channels, states]
        search, rows = Search(objective, [self._subspaces[c] for c in channels]), np.arange(len(channels))
        margin = np.full(len(rows), NEAREST[self.dtype])
        if self.bank.horizon != "all":
            margin = np.maximum(margin, DAMPING_SHARE * lower / np.maximum(objective.norms, 1e-300) / objective.lags)
        blank = Fits(rows, 1 - margin, np.full(len(rows), LEAST_RESTRAINT[self.dtype]), *[rows] * 4)
        fits = search.realised(blank, states)
        fits.keep_better(rows, with_poles(objective, blank, np.zeros((len(rows), states))))  # The shift register.
        for size in range(max(states - 2, 1), states + 3):
            if len(known := np.flatnonzero([size in self._models[c] for c in channels])):
                poles = np.array([self._models[c][size].poles for c in channels[known]])
                fits.keep_better(known, search.resized(with_poles(objective, blank.take(known), poles), states))
        fits = search.refined(fits)
        if thorough:
            fits = search.improved(fits, lower, enough)
        if self.bank.horizon != "all":
            fits = search.restrained(
                search.calmed(fits), self._max_growth * np.maximum(self.bank.norms[channels], 1e-300)
            )
        if (fits.error < lower - ROUNDING * objective.norms).any():
            raise BoundViolation(f"Channel {channels[np.argmax(lower - fits.error)]} beats its lower bound.")
        for row in np.flatnonzero(fits.error < self.errors[channels, states]):
            self.errors[channels[row], states] = fits.error[row]
            self._models[channels[row]][states] = Model(fits.poles[row], fits.readout[row])

    def weights(self, channels: Array, states: Array) -> dict[str, Array]:
        """The layer's tensors for these models, in the user's units and the layer's precision."""
        angles, readout = np.zeros((2, len(channels), max(states.max(), 1)))
        for row, (channel, count) in enumerate(zip(channels, states, strict=True)):
            model = self._models[channel][count]
            angles[row, :count] = angles_of(model.poles[None])[0]
            readout[row, :count] = model.readout * self.bank.units[channel]
        skip = {} if self.bank.direct is None else {"skip": self.bank.direct[channels]}
        with np.errstate(over="ignore"):
            weights = {name: w.astype(self.dtype) for name, w in {"angles": angles, "readout": readout, **skip}.items()}
        if not all(np.isfinite(values).all() for values in weights.values()):
            raise InputError(f"The layer's weights overflow {self.dtype}. Scale the kernels down.")
        return weights

    def measured(self, channels: Array, states: Array) -> Array:
        """The errors of the layer's own weights, in the bank's units.

        In float32, the error of the kernel that the layer computes is taken where it is larger.
        """
        errors = self.errors[:, 0].copy()
        for count, batch in self._batches(channels, states):
            weights, units = self.weights(batch, np.full(len(batch), count)), self.bank.units[batch]
            if count:
                angles, readout = weights["angles"].astype(float), weights["readout"] / units[:, None]
                errors[batch] = self.bank.objective(batch).errors(np.arange(len(batch)), angles, readout)
            if count and self.dtype != "float64":
                errors[batch] = np.sqrt(errors[batch] ** 2 + self._added_by_rounding(batch, weights))
            if count and self.dtype != "float64" and self.bank.horizon == "all":
                errors[batch] += [self._late_rounding(channel, count, errors[channel]) for channel in batch]
            if self.bank.direct is not None:
                errors[batch] = np.hypot(errors[batch], (weights["skip"] - self.bank.direct[batch]) / units)
        return errors[channels]

    def _added_by_rounding(self, channels: Array, weights: dict[str, Array]) -> Array:
        """To the squared error on the leading taps."""
        taps, units = self.bank.head(channels), self.bank.units[channels, None]
        recurrence = {name: weights[name] for name in ("angles", "readout")}
        layer = layer_of([weights["angles"].shape[1]] * len(channels), recurrence).requires_grad_(False)
        rounded = ((layer.kernel(taps.shape[1]).numpy() / units - taps) ** 2).sum(axis=1)
        exact = ((layer.double().kernel(taps.shape[1]).numpy() / units - taps) ** 2).sum(axis=1)
        return np.maximum(rounded - exact, 0)

    def _late_rounding(self, channel: int, count: int, error: float) -> float:
        """How far rounding moves the kernel past the leading taps. It grows with the lag, as long as a mode lives."""
        channels, unit = np.array([channel]), self.bank.units[channel]
        weights = self.weights(channels, np.array([count]))
        recurrence = {name: weights[name] for name in ("angles", "readout")}
        rounded, exact = (layer_of([count], recurrence).requires_grad_(False) for _ in range(2))
        whole = np.square(weights["readout"].astype(float) / unit).sum()  # The states' responses are orthonormal.
        lags = first = self.bank.head(channels).shape[1]
        while True:
            taps = exact.double().kernel(lags).numpy()[0] / unit
            if lags >= LONGEST_LIFE or whole - taps @ taps <= max((FADED * error) ** 2, ROUNDING * whole):
                return float(np.linalg.norm(rounded.kernel(lags).numpy()[0, first:] / unit - taps[first:]))
            lags = min(4 * lags, LONGEST_LIFE)


def layer_of(states: Sequence[int], weights: dict[str, Array], channels_first: bool = False) -> "CompressedLayer":
    """A new layer with a copy of the weights."""
    import torch

    from seqtheory.compression.layer import CompressedLayer

    tensors = {name: torch.from_numpy(values) for name, values in weights.items()}
    layer = CompressedLayer(states, "skip" in weights, channels_first, tensors["angles"].dtype)
    layer.load_state_dict(tensors)
    return layer
