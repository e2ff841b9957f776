"""A user's torch module as it was at one moment: what a key says of it, and what it must obey.

A store keeps the description, and never the code. A snapshot that is rebuilt from it has a shape, and cannot be run.
"""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from seqtheory.core import maps
from seqtheory.core.component import content_name, digest
from seqtheory.core.errors import InputError, unknown
from seqtheory.engine import bytecode
from seqtheory.engine.fingerprint import exact_hash
from seqtheory.numerics.arrays import Array, Arrays

if TYPE_CHECKING:
    import torch

    from seqtheory.core.adapter import Adapter

Layout = Literal["batch_first", "time_first", "channels_first"]

TESTED_RUNS = 4  # Even, so that reversing the batch gives each sequence another's inputs.
TESTED_STEPS = 4096  # The longest run that a model is scored on, unless a horizon asks for more.
EVERY_CUT = 16  # Each of the first cuts is tried, so that one falls inside any short chunk that reads ahead.
KEYED_SUMS = 4  # An edit that moves the outputs leaves so many random sums of them in place only by a fluke.


class NotStored(InputError):
    """The work needs a module of which the folder holds only the key."""


def is_module(value: object) -> bool:
    """Whether it is a torch module. This does not import torch."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


@dataclass(frozen=True)
class Description:
    """What a record holds of a module. `key` is a hash of its code, its settings and its weights."""

    name: str
    key: str
    layout: str
    inputs: int
    outputs: int
    parameters: int
    takes_indices: bool


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`copy` is the module in float64, or else in its own precision, whose coarsest machine epsilon is `epsilon`.

    `seen` holds an input and the output that it gave then.
    """

    description: Description
    copy: "Adapter | None" = field(default=None, repr=False)
    epsilon: float = maps.FLOAT64
    seen: tuple[Array, ...] = field(default=(), repr=False)

    def identity(self) -> dict[str, Any]:
        """For a component's key. `stored` is its inverse."""
        return asdict(self.description)

    @property
    def adapter(self) -> "Adapter":
        if self.copy is None:
            raise NotStored(
                f"The folder holds no code of the module {self.description.name}. Repeat the call that made the "
                "trial, with that module and the same `out`, and use the results that it returns."
            )
        return self.copy

    def run(self, x: Array) -> Array:
        """The output from rest. Raises InputError if the module fails."""
        adapter = self.adapter
        try:
            return adapter.run(x)
        except Exception as error:
            raise InputError(
                f"{self.description.name} fails on a batch of {len(x):,} with {x.shape[1]:,} steps "
                f"({type(error).__name__}: {str(error).rstrip('.'):.200}). It must take any batch, and any length up "
                "to the horizon: give a shorter one, or wrap it in a module that pads its input."
            ) from error

    def require_causal_map(self, x: Array) -> None:
        """Raise InputError unless, on the runs `x`, the outputs depend on each run's inputs so far and nothing else."""
        name, steps = self.description.name, x.shape[1]
        with _isolated():
            if not np.isfinite(self.run(x)).all():
                raise InputError(f"The outputs of {name} are not finite within {steps:,} steps of these inputs.")
            with self._refusing("Keep no state between calls, draw no noise, and use no statistics of the batch"):
                maps.from_rest(self.run, x, self.epsilon)
            if steps > 1:
                with self._refusing("It must be causal: mask attention, and pad a convolution on the left only"):
                    maps.causality(self.run, x, self.epsilon)
                    start = x[:, : len(self.seen[0][0])]
                    maps.causality(self.run, start, self.epsilon, range(2, min(start.shape[1], EVERY_CUT)))
                    maps.any_length(self.run, x, self.epsilon, steps // 2)
            if not maps.distance(self.run(self.seen[0]), self.seen[1]) <= maps.tolerance(self.epsilon):
                raise InputError(
                    f"{name} no longer gives the outputs that it gave when it was copied: its class, or something "
                    "that it reads outside itself, has changed. Make the target again."
                )

    @contextmanager
    def _refusing(self, cure: str) -> Iterator[None]:
        try:
            yield
        except AssertionError as error:
            raise InputError(f"{self.description.name}, run on {self.adapter.reading}: {error}. {cure}.") from None


def stored(identity: Mapping[str, Any]) -> Snapshot:
    """The snapshot that a record describes."""
    try:
        return Snapshot(Description(**identity))
    except TypeError:
        raise InputError("Expected a torch.nn.Module, and got a mapping. Load a state_dict into its module.") from None


def snapshot(module: Any, inputs: int | None = None, layout: str | None = None, tokens: bool = False) -> Snapshot:
    """Copy a module, and find out how it is called. With `tokens` its inputs are one-hot, or their indices."""
    if not is_module(module):
        raise InputError(f"Expected a torch.nn.Module, and got a {type(module).__name__}. Give one from Python.")
    if layout not in (None, *get_args(Layout)):
        raise unknown("layout", layout, get_args(Layout))
    import torch

    from seqtheory.core import foreign
    from seqtheory.core.adapter import apart_from, private_copy, widened
    from seqtheory.core.readings import reading_of

    module = getattr(module, "_orig_mod", module)  # What `torch.compile` wraps.
    with _isolated():
        original = private_copy(module)
        with apart_from(module):
            reading, x = reading_of(original, inputs, layout, tokens)
        adapter = widened(original, reading, x)
        y, epsilon = adapter.run(x), foreign.epsilon(adapter, torch.tensor(x))
    name = type(module).__name__
    if epsilon > maps.FLOAT32:
        raise InputError(f"{name} computes in half precision, whose rounding would hide any fault. Make it float32.")
    key = digest([_code_and_weights(original), reading, _sums(y, epsilon)])
    parameters = sum(tensor.numel() * (1 + tensor.is_complex()) for tensor in original.parameters())
    description = Description(name, key, reading.layout, reading.inputs, y.shape[-1], parameters, reading.tokens)
    return Snapshot(description, adapter, epsilon, (x, y))


def state_dict(module: "torch.nn.Module") -> Arrays:
    """Copies of the module's tensors, in types that a store holds: bfloat16 as float32, and complex ones as pairs."""
    import torch

    tensors = {name: each for name, each in module.state_dict().items() if isinstance(each, torch.Tensor)}
    plain = {name: each.float() if each.dtype == torch.bfloat16 else each for name, each in tensors.items()}
    real = {
        name: torch.view_as_real(each.resolve_conj()) if each.is_complex() else each for name, each in plain.items()
    }
    return {name: each.to_dense().numpy(force=True).copy() for name, each in real.items()}


@contextmanager
def _isolated() -> Iterator[None]:
    """Torch's generator is left as it was, and tensors that are made inside may be differentiated."""
    import torch

    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        yield


def _code_and_weights(module: "torch.nn.Module") -> list[Any]:
    """The user's own code enters with all that it reaches. An installed layer's enters by its methods."""
    layers = list(module.modules())
    classes = dict.fromkeys(cls for layer in layers for cls in type(layer).__mro__)
    members = (member for cls in classes if not cls.__module__.startswith("torch.") for member in vars(cls).values())
    methods = [bytecode.instructions(member.__code__) for member in members if inspect.isfunction(member)]
    weights = {name: content_name(array) for name, array in state_dict(module).items()}
    return [exact_hash([module]), methods, weights]


def _sums(y: Array, epsilon: float) -> list[str]:
    """What the module does, for an edit that no hash sees, in few enough digits to be the same in another run."""
    digits = 7 if epsilon < maps.FLOAT32 else 2
    weights = np.random.default_rng(0).uniform(1, 2, (KEYED_SUMS, y.size))
    return [f"{total:.{digits}g}" for total in weights @ np.abs(y).ravel()]
