"""The contracts of an architecture, and of any one of its models."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import safetensors.numpy

from seqtheory.contracts import maps
from seqtheory.contracts.maps import require, require_close
from seqtheory.contracts.targets import Contract
from seqtheory.core.architecture import Architecture, Budget, HasKernel, HasStateSpace, HasWindow
from seqtheory.core.model import Model
from seqtheory.core.target import Signature
from seqtheory.numerics.arrays import Array, Arrays


def initial_weights(architecture: Architecture, budget: Budget, signature: Signature, seed: int = 0) -> Arrays:
    """The weights that training would start from."""
    module = architecture.initial(budget, signature, seed)
    return {name: tensor.detach().numpy() for name, tensor in module.state_dict().items()}


def of_architecture(architecture: Architecture, budget: Budget, signature: Signature, x: Array) -> Iterator[Contract]:
    """The contracts on building a model."""
    yield "seeding", partial(_seeding, architecture, budget, signature)
    yield "save and load", partial(_round_trip, architecture, budget, signature, x)
    yield "declared budget against the tensors", partial(_axes_matter, architecture, budget, signature)


def of_model(model: Model, x: Array, exact_budget: bool) -> Iterator[Contract]:
    """The contracts on one model without units. A construction may use less than its budget; `build` may not."""
    architecture, budget = model.architecture, model.budget
    forward = partial(_forward, model)
    yield "shapes", partial(_shapes, model, x)
    yield "from rest", partial(_from_rest, model, x)
    yield "predict against the module", lambda: require_close(model.predict(x), forward(x), "the two differ")
    yield "declared budget against the tensors", partial(_declared, model, exact_budget)
    if x.ndim != 3 or model.signature.output_steps:
        return
    if architecture.is_causal:
        yield "causality", partial(maps.causality, forward, x)
    if architecture.is_time_invariant:
        yield "time invariance", partial(maps.time_invariance, forward, x)
    if isinstance(architecture, HasWindow):
        yield "window", lambda: _window(model, architecture.window(budget), x)
    if isinstance(architecture, HasKernel):
        kernel = partial(architecture.kernel, budget, model.weights, x.shape[1])
        yield "kernel against impulse response", lambda: maps.convolution(forward, kernel(), x)
    if isinstance(architecture, HasStateSpace):
        yield "state space against impulse response", partial(_state_space, model, architecture, x)


def _call(module: object, x: Array) -> Array:
    import torch

    assert callable(module)
    with torch.no_grad():
        return module(torch.tensor(x)).numpy()


def _forward(model: Model, x: Array) -> Array:
    return _call(model.module(), x)


def _from_rest(model: Model, x: Array) -> None:
    maps.from_rest(partial(_call, model.module()), x)


def _shapes(model: Model, x: Array) -> None:
    y, outputs, steps = _forward(model, x), model.signature.outputs, model.signature.output_steps
    expected = (len(x), steps, outputs) if steps else (*x.shape[:-1], outputs)
    require(y.shape == expected, f"an input of shape {x.shape} gives {y.shape}, not {expected}")
    require(y.dtype == np.float64 and np.isfinite(y).all(), f"the output is not finite float64 ({y.dtype})")


def _seeding(architecture: Architecture, budget: Budget, signature: Signature) -> None:
    first, second = (initial_weights(architecture, budget, signature) for _ in range(2))
    for name in first:
        require(np.array_equal(first[name], second[name]), f"{name} differs between two builds with one seed")


def _round_trip(architecture: Architecture, budget: Budget, signature: Signature, x: Array) -> None:
    weights = {k: np.asarray(v, order="C") for k, v in initial_weights(architecture, budget, signature, 1).items()}
    restored = architecture.restore(budget, signature, safetensors.numpy.load(safetensors.numpy.save(weights)))
    original = architecture.initial(budget, signature, 1).eval()
    require_close(_call(restored, x), _call(original, x), "the restored model differs; is a tensor not in state_dict?")


def _declared(model: Model, exact: bool) -> None:
    architecture, budget = model.architecture, model.budget
    for axis, used in architecture.declared(budget, model.weights).items():
        fits = used == budget[axis] if exact else used <= budget[axis]
        require(fits, f"the budget says {axis} {budget[axis]}, and the tensors {used}")
    count, held = architecture.count(budget, model.weights), Architecture.count(architecture, budget, model.weights)
    trained = sum(int(tensor.count_nonzero()) for tensor in model.module().parameters() if tensor.requires_grad)
    require(trained <= count <= held, f"{count} parameters are counted, of {held} stored and {trained} trained")


def _axes_matter(architecture: Architecture, budget: Budget, signature: Signature) -> None:
    """An axis that `declared` does not read back must at least show in the tensors."""
    weights = initial_weights(architecture, budget, signature)
    for axis in budget.keys() - architecture.declared(budget, weights).keys():
        larger = initial_weights(architecture, {**budget, axis: 2 * budget[axis]}, signature)
        sizes = [sum(array.size for array in each.values()) for each in (weights, larger)]
        require(sizes[1] > sizes[0], f"doubling {axis} does not enlarge the tensors, and declared() does not give it")


def _window(model: Model, window: int | None, x: Array) -> None:
    if window is not None:
        long = np.resize(x, (2, window + x.shape[1], x.shape[2]))
        long[1, -window:] = long[0, -window:]
        y = _forward(model, long)
        y[1, :-1] = y[0, :-1]
        require_close(y[0], y[1], f"the output depends on lags beyond the window of {window}")


def _state_space(model: Model, architecture: HasStateSpace, x: Array) -> None:
    w, u, c = architecture.state_space(model.budget, model.weights)
    states = architecture.states(model.budget)
    require(len(w) <= states and not np.iscomplexobj(w), f"{states} real states are declared; W is {w.dtype}{w.shape}")
    kernel = np.array([c @ np.linalg.matrix_power(w, lag) @ u for lag in range(x.shape[1])])
    maps.convolution(partial(_forward, model), kernel, x)
