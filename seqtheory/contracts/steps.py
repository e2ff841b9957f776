"""A module with `step` shows its state, so the declaration is tested on the state itself, whatever its size."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from seqtheory.core.architecture import State
from seqtheory.core.maps import Contract, Map, require, require_close, tolerance
from seqtheory.core.stepping import one_step, stepped
from seqtheory.numerics.arrays import Array

STEPS = 16  # of each run: past the usual buffers, and too few for an expanding recurrence to look like a jump
PIECES, ROUNDS = 16, 5  # A jump is searched among so many pieces of a segment, so often: to a millionth of its length.
JUMP = 1e-3  # of the largest change between pieces at first. A smooth map's has shrunk 65,000-fold by the last round.
COUNTED_RUNS = 64  # They visit 2,048 states, enough to refute up to ten bits.


def contracts(state: State, build: Callable[[], Any], x: Array, epsilon: float) -> Iterator[Contract]:
    """The contracts on the modules that `build` gives, which all hold the same weights."""
    yield "step against the module", partial(_agreement, build, x, epsilon)
    yield "declared state", partial(_size, state, build(), x)
    if state.affine:
        yield "declared state", partial(_affinity, state, build(), x, epsilon)
    if state.continuous:
        last = partial(_last_state, build())
        yield "declared state", partial(continuity, last, x, epsilon, f"{state}, but the state jumps")
    if state.bits:
        yield "declared state", partial(_values, state, build(), x)


def _run(module: Any, x: Array) -> tuple[Array, list[Any]]:
    """The outputs, and the state after each step."""
    import torch

    states: list[Any] = []

    def kept(state: Any) -> Any:
        is_flat = isinstance(state, torch.Tensor) and state.ndim == 2 and len(state) == len(x)
        require(is_flat and not state.is_complex(), "step() must give its state as one real tensor (batch, numbers)")
        states.append(state.clone())
        return state

    with torch.no_grad():
        return stepped(module, torch.tensor(x), kept).numpy(), states


def _last_state(module: Any, x: Array) -> Array:
    return _run(module, x)[1][-1].double().numpy()


def _agreement(build: Callable[[], Any], x: Array, epsilon: float) -> None:
    """Stepping gives the forward pass, and another module goes on from the state alone."""
    import torch

    y, states = _run(build(), x)
    cut = x.shape[1] // 2
    with torch.no_grad():
        require_close(y, build()(torch.tensor(x)).numpy(), "step() and forward() differ", epsilon)
        resumed, _ = one_step(build(), states[cut - 1], torch.tensor(x[:, cut]))
    require_close(resumed.numpy(), y[:, cut], "step() keeps something outside its state: a copy differs", epsilon)


def _size(state: State, module: Any, x: Array) -> None:
    for steps, carried in enumerate(_run(module, x)[1], 1):
        most, numbers = state.numbers(steps), carried.shape[1]
        require(most is None or numbers <= most, f"{state}, but step {steps} carries {numbers} numbers")


def _affinity(state: State, module: Any, x: Array, epsilon: float) -> None:
    """Two pasts end in the same buffer. A step from the middle of their states ends in the middle of their steps."""
    import torch

    pasts = x[:2, :-1].copy()
    shared = max(pasts.shape[1] - (state.span - 1), 0)
    pasts[1, shared:] = pasts[0, shared:]
    ends = _run(module, pasts)[1][-1]
    with torch.no_grad():
        results = one_step(module, torch.cat([ends, ends.mean(0, keepdim=True)]), torch.tensor(x[[0, 0, 0], -1]))
    for name, (first, second, middle) in zip(("output", "next state"), results, strict=True):
        fault = f"{state}, but the {name} is not affine in the state"
        require_close(middle.numpy(), ((first + second) / 2).numpy(), fault, epsilon)


def continuity(f: Map, x: Array, epsilon: float, fault: str) -> None:
    """Follow the largest change of `f` along the segment between two inputs. A continuous map's dwindles."""
    start, end = x[:2, :STEPS]
    changes = []
    for _ in range(ROUNDS):
        points = np.linspace(start, end, PIECES + 1)
        values = f(points).reshape(len(points), -1)
        sizes = np.linalg.norm(np.diff(values, axis=0), axis=1)
        changes.append(sizes.max())
        start, end = points[sizes.argmax() :][:2]
    rounding = tolerance(epsilon) * np.linalg.norm(values[0])
    require(changes[-1] <= max(JUMP * changes[0], rounding), f"{fault} as the inputs move")


def _values(state: State, module: Any, x: Array) -> None:
    assert state.bits
    runs = np.random.default_rng(0).choice(np.concatenate(x), (COUNTED_RUNS, 2 * STEPS))
    carried = [each.numpy() for each in _run(module, runs)[1]]
    for number in range(carried[-1].shape[1]):
        found = len(np.unique([each[:, number] for each in carried if number < each.shape[1]]))
        require(found <= 2**state.bits, f"{state}, but number {number} of the state takes {found} values or more")
