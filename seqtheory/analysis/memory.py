"""How long a target or a model remembers: its memory function (M1), and an estimate of its fading memory."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqtheory.core.errors import InputError
from seqtheory.core.laws import Gaussian, InputLaw
from seqtheory.core.model import Model
from seqtheory.core.target import MAX_LAGS, Filter
from seqtheory.engine.snapshot import is_module
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.ascent import lengths
from seqtheory.sequences.targets.module import Module

if TYPE_CHECKING:
    import torch

    System = Filter | Model | torch.nn.Module

MAX_STEPS = 2**26  # half a GiB for each channel of a float64 signal
LATEST_FADE = 0.75  # of the lags tried: a shorter quiet stretch at the end could be a gap between echoes


class Forgetting(NamedTuple):
    """rms[k] and largest[k]: how far apart two outputs were whose inputs agreed on the last k steps."""

    rms: Array
    largest: Array

    def lags(self, tolerance: float = 0.01) -> int | None:
        """From how many lags on the RMS difference stays within `tolerance` times its peak.

        None if that does not hold over the last quarter of the lags tried: the memory was not seen to fade.
        """
        (above,) = np.nonzero(~(self.rms <= tolerance * self.rms.max()))
        needed = int(above[-1]) + 1 if len(above) else 0
        return needed if needed <= LATEST_FADE * len(self.rms) else None


def memory_function(
    system: "System", lags: int = 256, amplitudes: Sequence[float] | Array = (-1.0, 1.0), settle: int = 256
) -> Array:
    """mem(t) = max_a |y(t) - y(t-1)| / |a| for t < lags, where x steps from 0 to a at t = 0 (M1).

    `amplitudes` holds step vectors (count, inputs), or numbers, each tried in every channel. `settle` zero inputs come
    first, so that a system with a bias steps from its equilibrium. For a linear system mem is |rho|. Steps can miss
    memory that `fading_memory` finds.
    """
    system = _wrapped(system)
    respond, inputs = _response(system), system.signature.inputs
    steps = np.asarray(amplitudes, dtype=float)
    if steps.ndim == 1:
        steps = np.kron(steps[:, None], np.eye(inputs))
    if steps.ndim != 2 or steps.shape[1] != inputs or not len(steps) or not np.all(lengths(steps) > 0):
        raise InputError(f"amplitudes: expected non-zero numbers, or non-zero vectors of shape (count, {inputs}).")
    _require_counts(len(steps), lags=lags, settle=settle)
    y = respond(steps[:, None] * (np.arange(-settle, lags) >= 0)[:, None])
    return (lengths(np.diff(y[:, settle - 1 :], axis=1)) / lengths(steps)[:, None]).max(axis=0)


def fading_memory(
    system: "System", lags: int = 256, law: InputLaw | None = None, runs: int = 256, seed: int = 0
) -> Forgetting:
    """Run pairs of inputs that have independent pasts of `lags` steps, and then agree for 0..lags steps.

    Inputs follow `law`: by default a target's own, uniform noise for a torch module, and Gaussian noise for a fitted
    model. For a linear system under white unit-variance input, rms[k] estimates sqrt(2) times the kernel's l2 norm on
    lags k..k+lags-1. This is an observation on sampled inputs, not a proof of fading memory.
    """
    system = _wrapped(system)
    respond = _response(system)
    _require_counts(4 * runs, lags=lags, runs=runs)  # A run is two sequences of 2 * lags steps.
    law = law or (system.law if isinstance(system, Filter) else Gaussian())
    rng, shape = np.random.default_rng(seed), (runs, 2 * lags, system.signature.inputs)
    x, other = law.draw(rng, shape), law.draw(rng, shape)
    other[:, lags:] = x[:, lags:]
    gaps = lengths(respond(x) - respond(other))[:, lags - 1 :].T
    return Forgetting(lengths(gaps) / np.sqrt(runs), gaps.max(axis=1))


def _wrapped(system: Any) -> Any:
    return Module(system) if is_module(system) else system


def _response(system: Filter | Model) -> Callable[[Array], Array]:
    if isinstance(system, Filter):
        return system.respond
    if isinstance(system, Model) and system.signature.output_steps is None:
        if "sequence" not in system.architecture.domains or not system.architecture.is_causal:
            raise InputError(f"Memory is defined for causal sequence models, and {system.architecture.label} is none.")
        return system.predict
    raise InputError(
        f"A {type(system).__name__} cannot be run on new input sequences. "
        "Give a filter, a torch module, or a model fitted to it: results.fitted(trial)."
    )


def _require_counts(sequences: int, **counts: int) -> None:
    for name, count in counts.items():
        if not (isinstance(count, int | np.integer) and 1 <= count <= MAX_LAGS):
            raise InputError(f"{name}={count}: expected a whole number from 1 to {MAX_LAGS:,}.")
    if sequences * counts["lags"] > MAX_STEPS:
        raise InputError(f"That is {sequences * counts['lags']:,} simulated steps; the limit is {MAX_STEPS:,}.")
