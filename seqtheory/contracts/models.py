"""The contracts of an architecture, and of any one of its models."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import safetensors.numpy

from seqtheory.contracts import steps
from seqtheory.contracts.probes import longest
from seqtheory.contracts.state import CLEAR_RANK, ranks
from seqtheory.core import maps
from seqtheory.core.architecture import Architecture, Budget, HasKernel, HasStateSpace, HasWindow, State
from seqtheory.core.maps import Contract, require, require_close
from seqtheory.core.model import Model
from seqtheory.core.stepping import can_step
from seqtheory.core.target import Signature
from seqtheory.numerics.arrays import Array, Arrays

NUDGE = 0.1  # weights that start at zero get this spread: enough for their branch to show, too little to destabilise
STATE_STEPS = 256  # of each sequence in a rank test, which takes up to 136 of them
WINDOW_ULPS = 4096  # 1e-12 in float64: room for an FFT or a running sum, and little for a memory that only fades


def of_architecture(architecture: Architecture, budget: Budget, signature: Signature, x: Array) -> Iterator[Contract]:
    """The contracts on building a model, and on that model."""
    model = Model(architecture, budget, signature, _weights(architecture.initial(budget, signature, 0)))
    yield "seeding", partial(_seeding, model)
    yield "save and load", partial(_round_trip, model, x)
    yield "declared budget against the tensors", partial(_exact_budget, model)
    nudged = _nudged(model, x)
    yield "response", lambda: require(_responds(nudged, x), "the output is the same for every input: nothing shows")
    yield from of_model(nudged, x)
    is_filter = x.ndim == 3 and not signature.output_steps
    if is_filter and architecture.is_causal:
        yield "causality", lambda: maps.causality(partial(_forward, nudged), _long(nudged, x), model.epsilon)
    if is_filter and architecture.is_time_invariant and not longest(architecture):  # A start needs long to fade.
        yield "time invariance", partial(_time_invariance, nudged, x)
    if (state := architecture.carried_state(budget, signature)) is not None:
        yield "declared state", partial(_declared_state, state, architecture, budget)
        if is_filter and isinstance(state, State):
            yield from of_state(state, nudged, x)


def of_state(state: State, model: Model, x: Array) -> Iterator[Contract]:
    """The declaration against the module: on its outputs, and on the state itself where there is a `step`."""
    yield "declared state", partial(_ranks, state, model, x)
    if small := _small_enough_for_ranks(state, model, x):
        yield "declared state", partial(_ranks, *small, x)
    if can_step(model.module()):
        yield from steps.contracts(state, model.module, x, model.epsilon)
    elif state.continuous and state.size != 0:
        fault = f"{state} needs a step() that shows the state to be continuous, since the output jumps"
        yield "declared state", partial(steps.continuity, partial(_forward, model), x, model.epsilon, fault)
    elif state.bits:
        yield "declared state", partial(require, False, f"{state} needs a step() that shows the state's values")


def _small_enough_for_ranks(state: State, model: Model, x: Array) -> tuple[State, Model] | None:
    """A narrower model with its state, if this one's is too large for its rank to show clearly."""
    architecture, budget, signature = model.architecture, model.budget, model.signature
    narrow: State | None = state
    with suppress(Exception):  # A plugin may refuse such a width in any way.
        while narrow and (narrow.size or 0) > CLEAR_RANK and budget["width"] > 1:
            budget = {**budget, "width": budget["width"] // 2}
            narrow = architecture.carried_state(budget, signature)
        if narrow and narrow is not state:
            weights = _weights(architecture.initial(budget, signature, 0))
            return narrow, _nudged(Model(architecture, budget, signature, weights), x)
    return None


def of_model(model: Model, x: Array) -> Iterator[Contract]:
    """The contracts on one model without units."""
    architecture, budget, epsilon = model.architecture, model.budget, model.epsilon
    forward = partial(_forward, model)
    yield "shapes", partial(_shapes, model, x)
    yield "from rest", lambda: maps.from_rest(partial(_call, model.module()), x, epsilon)
    yield "predict against the module", lambda: require_close(model.predict(x), forward(x), "the two differ", epsilon)
    yield "declared budget against the tensors", partial(_within_budget, model)
    if x.ndim != 3 or model.signature.output_steps:
        return
    if architecture.is_causal:
        yield "causality", partial(maps.causality, forward, x, epsilon)
    if isinstance(architecture, HasWindow) and (window := architecture.window(budget)) is not None:
        yield "window", partial(_window, model, window, x)
    if isinstance(architecture, HasKernel):
        kernel = partial(architecture.kernel, budget, model.weights, x.shape[1])
        yield "kernel against impulse response", lambda: maps.convolution(forward, kernel(), x, epsilon)
    if isinstance(architecture, HasStateSpace):
        yield "state space against impulse response", partial(_state_space, model, architecture, x)


def _weights(module: Any) -> Arrays:
    return {name: np.asarray(tensor.numpy(), order="C") for name, tensor in module.state_dict().items()}


def _call(module: Any, x: Array) -> Array:
    import torch

    try:
        with torch.no_grad():
            return module(torch.tensor(x)).numpy()
    except Exception as error:
        fault = f"an input of shape {x.shape} raises {type(error).__name__}: {str(error).rstrip('.')}"
        cure = f". If {x.shape[1]} steps are too many, give the most as the horizon of example()" if x.ndim == 3 else ""
        raise AssertionError(fault + cure) from error


def _forward(model: Model, x: Array) -> Array:
    return _call(model.module(), x)


def _long(model: Model, x: Array, length: int = maps.REACH) -> Array:
    """Two sequences drawn from the steps of `x`: `length` long, halved until the model takes them and stays finite."""
    while length > x.shape[1] and not longest(model.architecture):
        long = np.random.default_rng(0).choice(np.concatenate(x), (2, length))
        with suppress(AssertionError):
            if np.isfinite(_forward(model, long)).all():
                return long
        length //= 2
    return x[:2]


def _responds(model: Model, x: Array) -> bool:
    return bool(np.ptp(_forward(model, x), axis=0).any())


def _nudged(model: Model, x: Array) -> Model:
    """A branch that starts at zero hides its faults, so its parameters are drawn; if the model is mute, buffers too."""
    rng = np.random.default_rng(0)
    for names in (dict(model.module().named_parameters()), model.weights):
        zeros = {name: w for name, w in model.weights.items() if name in names and w.dtype.kind == "f" and not w.any()}
        drawn = {name: np.asarray(rng.normal(0, NUDGE, w.shape), w.dtype) for name, w in zeros.items()}
        model = replace(model, weights=model.weights | drawn)
        if _responds(model, x):
            break
    return model


def _shapes(model: Model, x: Array) -> None:
    y, outputs, steps = _forward(model, x), model.signature.outputs, model.signature.output_steps
    expected = (len(x), steps, outputs) if steps else (*x.shape[:-1], outputs)
    require(y.shape == expected, f"an input of shape {x.shape} gives {y.shape}, not {expected}")
    require(y.dtype == np.float64 and np.isfinite(y).all(), f"the output is not finite float64 ({y.dtype})")


def _seeding(model: Model) -> None:
    for name, again in _weights(model.architecture.initial(model.budget, model.signature, 0)).items():
        require(np.array_equal(model.weights[name], again), f"{name} differs between two builds with one seed")


def _round_trip(model: Model, x: Array) -> None:
    original = model.architecture.initial(model.budget, model.signature, 1).eval()
    restored = replace(model, weights=safetensors.numpy.load(safetensors.numpy.save(_weights(original))))
    fault = "the restored model differs; is a tensor not in state_dict?"
    require_close(_forward(restored, x), _call(original, x), fault, model.epsilon)


def _within_budget(model: Model) -> None:
    architecture, budget = model.architecture, model.budget
    for axis, used in architecture.declared(budget, model.weights).items():
        require(used <= budget[axis], f"the budget says {axis} {budget[axis]}, and the tensors {used}")
    count, held = architecture.count(budget, model.weights), Architecture.count(architecture, budget, model.weights)
    trained = sum(int(tensor.count_nonzero()) for tensor in model.module().parameters() if tensor.requires_grad)
    require(trained <= count <= held, f"{count} parameters are counted, of {held} stored and {trained} trained")


def _exact_budget(model: Model) -> None:
    """`build` uses its whole budget. An axis that `declared` does not read back must at least show in the tensors."""
    declared = model.architecture.declared(model.budget, model.weights)
    for axis, value in model.budget.items():
        if axis in declared:
            require(declared[axis] == value, f"the budget says {axis} {value}, and the tensors {declared[axis]}")
            continue
        larger = _weights(model.architecture.initial({**model.budget, axis: 2 * value}, model.signature, 0))
        before, after = (sum(array.size for array in weights.values()) for weights in (model.weights, larger))
        require(after > before, f"doubling {axis} does not enlarge the tensors, and declared() does not give it")


def _declared_state(state: State, architecture: Architecture, budget: Budget) -> None:
    require(isinstance(state, State), f"carried_state() gave {state!r}, which is no State")
    require(architecture.is_causal, "only a causal model carries a state")
    if isinstance(architecture, HasStateSpace):
        require(state.size == architecture.states(budget), f"{state}, but states() is {architecture.states(budget)}")
    if isinstance(architecture, HasWindow) and (window := architecture.window(budget)) is not None:
        require(state.size is not None and state.span <= window, f"{state}, but the window is {window}")


def _ranks(state: State, model: Model, x: Array) -> None:
    ranks(state, model.module(), partial(_forward, model), _long(model, x, STATE_STEPS), model.epsilon)


def _time_invariance(model: Model, x: Array) -> None:
    try:
        maps.time_invariance(partial(_forward, model), x, model.epsilon)
    except AssertionError as error:
        raise AssertionError(f"{error}. A model that knows positions declares is_time_invariant = False.") from error


def _window(model: Model, window: int, x: Array) -> None:
    """The last output is the same after another past. A short run follows, as growth may drown a long one."""
    tolerance = min(maps.tolerance(model.epsilon), WINDOW_ULPS * model.epsilon)
    for run in (_long(model, x, max(maps.REACH, 2 * window)), x[:2]):
        y = _forward(model, run)
        changed = _forward(model, np.concatenate([run[::-1, :-window], run[:, -window:]], axis=1))
        gap = maps.distance(y, np.concatenate([y[:, :-1], changed[:, -1:]], axis=1))
        require(gap <= tolerance, f"lags beyond the window of {window} move the output, by {gap:.2g} of its largest")


def _state_space(model: Model, architecture: HasStateSpace, x: Array) -> None:
    w, u, c = architecture.state_space(model.budget, model.weights)
    states = architecture.states(model.budget)
    require(len(w) <= states and not np.iscomplexobj(w), f"{states} real states are declared; W is {w.dtype}{w.shape}")
    kernel = np.array([c @ np.linalg.matrix_power(w, lag) @ u for lag in range(x.shape[1])])
    maps.convolution(partial(_forward, model), kernel, x, model.epsilon)
