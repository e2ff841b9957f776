"""Contracts on a map of sequences, shared by targets and models. Each raises AssertionError, saying what it saw."""

from collections.abc import Callable, Iterable

import numpy as np

from seqtheory.numerics.arrays import Array

Map = Callable[[Array], Array]
Contract = tuple[str, Callable[[], object]]
"""A name, and a function that raises if the contract is broken."""

FLOAT32, FLOAT64 = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)
LEAST_TOLERANCE = 1e-7  # half of float64's digits: a constructed model's modes may cancel the other half
REACH = 1024  # steps over which causality and a window are probed: four training runs, and dense attention is quick
WAITS = (32, 1024)  # quiet steps: far enough apart for a fading start to show, few enough for dense attention


def require(condition: object, message: str) -> None:
    """An assertion that `python -O` keeps."""
    if not condition:
        raise AssertionError(message)


def tolerance(epsilon: float, least: float = LEAST_TOLERANCE) -> float:
    """What rounding may explain, relative to the largest value: a third of the digits, so 5e-5 in float32."""
    return max(least, 2 * epsilon ** (2 / 3))


def distance(a: Array, b: Array) -> float:
    """The largest difference, relative to the largest entry."""
    require(np.shape(a) == np.shape(b), f"the shapes {np.shape(a)} and {np.shape(b)} differ")
    scale = max(np.abs(a).max(initial=0), np.abs(b).max(initial=0))
    return float(np.abs(a - b).max() / scale) if scale else 0.0


def require_close(a: Array, b: Array, what: str, epsilon: float = FLOAT64) -> None:
    """`a` and `b` agree up to rounding, in arithmetic whose machine epsilon is `epsilon`."""
    require(distance(a, b) <= tolerance(epsilon), f"{what}, by {distance(a, b):.2g} of the largest value")


def epsilon_of(f: Map, x: Array) -> float:
    """Whether `f` rounds as float32 does, whatever type it returns.

    A second difference of step 1e-6 is near 1e-12 in float64, and near 1e-7 if any stage rounds to float32.
    """
    below, middle, above = (f(x * (1 + step)).astype(np.float64) for step in (-1e-6, 0.0, 1e-6))
    return FLOAT32 if distance((below + above) / 2, middle) > 1e-10 else FLOAT64


def from_rest(f: Map, x: Array, epsilon: float) -> None:
    """No state passes between calls, or between the sequences of a batch."""
    y = f(x)
    require_close(f(x), y, "a second call gives another output", epsilon)
    alone = np.concatenate([f(sequence[None]) for sequence in x])
    require_close(alone, y, "a sequence's output depends on the rest of its batch", epsilon)


def causality(f: Map, x: Array, epsilon: float, cuts: Iterable[int] = ()) -> None:
    """Changing the inputs from a cut on changes no earlier output. The first, middle and last cuts are always tried."""
    y = f(x)
    for cut in (1, x.shape[1] // 2, x.shape[1] - 1, *cuts):
        changed = np.concatenate([x[:, :cut], x[::-1, cut:]], axis=1)
        unchanged = np.concatenate([f(changed)[:, :cut], y[:, cut:]], axis=1)
        require_close(unchanged, y, f"outputs before step {cut} depend on later inputs", epsilon)


def any_length(f: Map, x: Array, epsilon: float, steps: int) -> None:
    """A run that stops after `steps` gives the same outputs up to there."""
    y = f(x)
    stopped = np.concatenate([f(x[:, :steps]), y[:, steps:]], axis=1)
    require_close(stopped, y, "an output depends on how long the sequence goes on", epsilon)


def time_invariance(f: Map, x: Array, epsilon: float) -> None:
    """After a quiet start, waiting half as long again changes nothing, or ever less as the start is forgotten."""

    def after(wait: int) -> Array:
        return f(np.pad(x[:1], ((0, 0), (wait, 0), (0, 0))))[:, wait:]

    early, late = (distance(after(wait), after(wait + wait // 2 + 1)) for wait in WAITS)
    rounding = tolerance(8 * epsilon)  # a position past 1,000, as in a rotary embedding, costs three digits
    require(late <= max(rounding, early / 2), f"a delayed input changes the output, by {late:.2g} of the largest value")


def convolution(f: Map, kernel: Array, x: Array, epsilon: float) -> None:
    """The map is the convolution with `kernel`: on impulses, and on `x`, which is as long as the kernel."""
    lags, _, inputs = kernel.shape
    impulses = np.zeros((inputs, lags, inputs))
    impulses[:, 0] = np.eye(inputs)
    require_close(f(impulses).transpose(1, 2, 0), kernel, "the kernel is not the impulse response", epsilon)
    direct = [np.einsum("soi,bsi->bo", kernel[: t + 1], x[:, t::-1]) for t in range(lags)]
    require_close(f(x), np.stack(direct, axis=1), "the output is not the convolution with the kernel", epsilon)
