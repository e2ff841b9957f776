"""Searches for violations of N3 and N6. The models have a clock, are optimised on the exact error, and are our own."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.core.problem import Problem
from seqtheory.engine.choose import bounds_for

from ..sequences.test_affine_state import Declared

T, L = st.targets, st.laws


def searched(quick, wide):
    slow = (pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, quick + wide))
    return pytest.mark.parametrize("seed", [*range(quick), *slow])


def lower(source, target, architecture, width, horizon, effort):
    problem = Problem(target, architecture, "l2", horizon, effort)
    (bound,) = (bound for bound in bounds_for(problem) if bound.source == source)
    claim = bound.evaluate(problem, {"width": width})
    return claim.value if claim else 0.0


def random_state(rng):
    span = int(rng.choice([1, 1, 2]))
    return Declared(span=span, feedthrough=span > 1 or bool(rng.integers(2)))


def least_rms(squares, shapes, rng):
    """`squares(*weights)` gives the mean square over the later half, which the scored error is no less than."""
    weights = [torch.tensor(0.5 * rng.standard_normal(shape), requires_grad=True) for shape in shapes]
    optimiser = torch.optim.LBFGS(weights, max_iter=200, history_size=20, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        loss = squares(*weights)
        loss.backward()
        return loss

    optimiser.step(closure)
    return closure().item() ** 0.5


@searched(0, 30)
def test_time_varying_linear_models(seed):
    rng = np.random.default_rng(seed)
    length, inputs, outputs, width = (int(n) for n in rng.integers([4, 1, 1, 1], [17, 3, 3, 4]))
    rho = rng.standard_normal((length, outputs, inputs)) * rng.uniform(0.6, 1) ** np.arange(length)[:, None, None]
    rho = np.abs(rho) if seed % 2 else rho
    state, scale = random_state(rng), (1.0, 1e-150, 1e150)[seed % 3]

    def squares(A, B, C):
        """Column block s of h is its response to x(s). A model with feedthrough gets the buffer's lags for nothing."""
        h, total = torch.zeros(width, 0, dtype=torch.float64), 0.0
        for t in range(length):
            seen = t + 1 - (state.span if state.feedthrough else 0)
            if seen > 0:
                h = torch.cat([A[t] @ h, B[t]], 1)
                if t >= length // 2:
                    wanted = np.hstack([rho[t - s] for s in range(seen)])
                    total = total + ((C[t] @ h - torch.tensor(wanted)) ** 2).sum()
        return total / (length - length // 2)

    error = least_rms(squares, [(length, width, width), (length, width, inputs), (length, outputs, width)], rng)
    bound = lower("N3", T.Kernel(scale * rho), state, width, length, "standard") / scale
    print(f"bound / error = {bound / max(error, 1e-9):.3f}")
    assert bound <= error


@dataclass(frozen=True)
class Lookup(st.Filter):
    """Any function of the last few binary inputs, with -1 before the start."""

    values: st.RealArray
    signature = st.Signature(1, 1)
    law = L.Binary()

    def respond(self, x):
        index, y = np.zeros(len(x), int), np.empty(x.shape)
        for t in range(x.shape[1]):
            index = (2 * index + (x[:, t, 0] > 0)) % len(self.values)
            y[:, t, 0] = self.values[index]
        return y


@searched(0, 16)
def test_any_affine_model_of_binary_inputs(seed):
    """Every coefficient is free at each step and for each content of the buffer, and all inputs are run."""
    rng = np.random.default_rng(seed)
    length, width, state = int(rng.integers(4, 10)), int(rng.integers(1, 4)), random_state(rng)
    target = Lookup(rng.standard_normal(2 ** rng.integers(3, 7)) ** rng.choice([1, 3]))
    bits = np.array(list(itertools.product([0, 1], repeat=length)))
    y = torch.tensor(target.respond(2.0 * bits[..., None] - 1)[..., 0])
    symbols = bits + 2 * (state.span - 1) * np.pad(bits, ((0, 0), (1, 0)))[:, :-1]

    def squares(transitions, readouts):
        h, total = torch.ones(len(bits), width + 1, dtype=torch.float64), 0.0
        for t in range(length):
            moved = torch.cat([(transitions[t, symbols[:, t]] @ h[..., None])[..., 0], h[:, -1:]], 1)
            output = (readouts[t, symbols[:, t]] * h).sum(1) if state.feedthrough else moved @ readouts[t, 0]
            h, total = moved, total + (t >= length // 2) * ((output - y[:, t]) ** 2).mean()
        return total / (length - length // 2)

    error = least_rms(squares, [(length, 4, width, width + 1), (length, 4, width + 1)], rng)
    bound = lower("N3", target, state, width, length, "standard")
    print(f"bound / error = {bound / max(error, 1e-9):.3f}")
    assert bound <= error


@searched(2, 20)
def test_a_planted_state_affine_system_gets_no_bound(seed):
    rng = np.random.default_rng(seed)
    width, signature = int(rng.integers(1, 6)), st.Signature(*(int(n) for n in rng.integers(1, 3, 2)))
    architecture = st.architectures.StateAffine(input_scale=1.0)
    module = architecture.initial({"width": width}, signature, seed)
    weights = {name: tensor.numpy() for name, tensor in module.state_dict().items()}

    @dataclass(frozen=True)
    class Planted(st.Filter):
        law = L.Uniform(-3, 4)

        @property
        def signature(self):
            return signature

        def respond(self, x):
            return architecture.predict({"width": width}, signature, weights, x)

    assert lower("N3", Planted(), architecture, width, 24, "fast") == 0
    assert width == 1 or lower("N3", Planted(), architecture, width - 1, 24, "fast") > 0


@searched(2, 20)
def test_the_best_linear_readout(seed):
    """A model that knows the target's outputs projects them on their leading principal components."""
    rng = np.random.default_rng(seed)
    outputs, length = int(rng.integers(2, 6)), int(rng.integers(1, 9))
    width, kernel = int(rng.integers(1, outputs)), T.Kernel(rng.standard_normal((length, outputs, 1)))
    x = np.array(list(itertools.product([-1.0, 1.0], repeat=length)))[..., None]
    for target in (kernel, T.Wiener(kernel, str(rng.choice(["tanh", "cube", "relu"])), L.Binary())):
        y = target.respond(x)[:, length - 1 if target is kernel else length // 2 :].reshape(-1, outputs)
        best = np.linalg.norm(np.linalg.svd(y - y.mean(axis=0), compute_uv=False)[width:]) / len(y) ** 0.5
        bound = lower("N6", target, st.architectures.ESN(), width, length, "fast")
        assert 0.85 * best - 1e-6 <= bound <= best
