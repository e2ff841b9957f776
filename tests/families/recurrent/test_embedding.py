"""Linear RNNs inside nonlinear networks, and the enclosure of a nearly linear model's error."""

import math

import numpy as np
import pytest
import scipy

import seqtheory as st
from seqtheory.core.problem import Problem
from seqtheory.core.target import Signature
from seqtheory.families.recurrent.architectures import GRU, LSTM, RNN
from seqtheory.families.recurrent.solvers.embedding import nearly_linear
from seqtheory.numerics.convolution import convolve
from seqtheory.numerics.systems.state_space import System, impulse_response
from seqtheory.sequences.numerics.small_gain import distance, row_gains

CELLS = [RNN(), RNN("hardtanh"), RNN("relu"), RNN(dt=0.1), RNN("hardtanh", 3.0), GRU(), LSTM()]
cells = pytest.mark.parametrize("architecture", CELLS, ids=lambda each: each.label)
ONE = {"width": 1}
SPIRAL = System(np.array([[0.9, 0.3], [-0.3, 0.9]]), np.array([[1.0], [0.0]]), np.array([[1.0, 0.0]]))


def one_unit(pole, scale, bias=0.0):
    return {"W": np.array([[pole]]), "U": np.array([[scale]]), "b": np.array([bias])} | {
        "C": np.array([[1 / scale]]),
        "c": np.zeros(1),
    }


def measured(norm, architecture, weights, horizon="all", target=None):
    problem = Problem(target or st.targets.Exponential(0.5), architecture, norm.family, horizon)
    return norm.measure(problem, problem.model({"width": weights["W"].shape[1]}, weights))


@pytest.fixture(scope="module", params=["l1", "l2", "hinf"])
def linear(request):
    return st.sweep("power_law", "linear_rnn", width=3, norm=request.param, effort="fast").rows[0]


@cells
def test_the_construction_has_the_linear_rnns_error(architecture, linear):
    width = 3 + (architecture == RNN("relu"))
    options = {"norm": linear["norm"], "effort": "fast", "solver": "construct"}
    results = st.sweep("power_law", architecture, width=width, depth=[1, 2], **options)
    for row in results.rows:
        assert row["error_kind"] == "enclosed"
        assert row["error"] == pytest.approx(linear["error"], rel=1e-5)
        assert results.record(row["trial"])["measurement"]["low"] == pytest.approx(linear["error"], rel=1e-3)


@cells
@pytest.mark.parametrize("depth", [1, 3])
def test_the_module_computes_the_embedded_system(architecture, depth):
    rng = np.random.default_rng(0)
    system = System(0.3 * rng.normal(size=(4, 4)), 1e5 * rng.normal(size=(4, 2)), rng.normal(size=(3, 4)))
    problem = Problem(st.targets.Kernel(np.ones((1, 3, 2))), architecture, "l2", 200)
    budget, x = {"width": 6, "depth": depth}, rng.normal(size=(2, 200, 2))
    model, y = (
        problem.model(budget, nearly_linear(problem, system, budget)),
        convolve(impulse_response(*system, 200), x),
    )
    np.testing.assert_allclose(model.predict(x), y, rtol=0, atol=1e-10 * np.abs(y).max())
    assert not model.predict(0 * x).any()


def test_scaling_leaves_an_error_of_second_order():
    """For the poles 0.9 +- 0.3i, on the linear system's worst input."""
    taps = impulse_response(*SPIRAL, 400)
    x, found = np.sign(taps[None, ::-1, 0]), []
    for scale in (1e-4, 1e-5):
        weights = {"W": SPIRAL.W, "U": scale * SPIRAL.U, "b": np.zeros(2), "C": SPIRAL.C / scale, "c": np.zeros(1)}
        found.append(np.abs(RNN().predict({"width": 2}, Signature(1, 1), weights, x) - convolve(taps, x)).max())
        assert found[-1] <= distance(RNN().linearisation({"width": 2}, weights), "l1", math.inf).bound
    assert found[0] / found[1] == pytest.approx(100, rel=1e-3)


def test_the_distance_of_one_memoryless_unit():
    """tanh(a x) / a misses x by a^2 / 3. The bound has the margin 2 on its one gain, and nothing else."""
    bound = distance(RNN().linearisation(ONE, one_unit(0.0, 1e-3)), "l1", math.inf).bound
    assert bound == pytest.approx(2 * (1 - math.tanh(1e-3) / 1e-3), rel=1e-5)


@pytest.mark.parametrize("pole", [0.0, 0.5, -0.99, 1 - 1e-9])
def test_gains_bound_a_geometric_series(pole):
    assert 2 <= row_gains(np.array([[pole]]), np.ones((1, 1)), math.inf)[0] * (1 - abs(pole)) <= 2.2


def test_a_pole_on_the_circle_has_a_gain_only_on_a_finite_horizon():
    assert row_gains(np.ones((1, 1)), np.ones((1, 1)), 64) == pytest.approx([2 * 64])
    assert row_gains(np.ones((1, 1)), np.ones((1, 1)), math.inf) == [math.inf]


@cells
@pytest.mark.parametrize("depth", [1, 2])
def test_the_remainder_bounds_what_a_step_adds_for_any_weights(architecture, depth):
    import torch

    rng, budget, signature = np.random.default_rng(depth), {"width": 2, "depth": depth}, Signature(1, 1)
    module = architecture.initial(budget, signature, 0)
    for _ in range(30):
        sizes = {name: rng.choice([0, 0.01, 0.3, 3]) for name in module.state_dict()}
        weights = {name: sizes[name] * rng.normal(size=each.shape) for name, each in module.state_dict().items()}
        module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        linear = architecture.linearisation(budget, weights)
        (W, U, _), level = linear.system, linear.level
        order = np.arange(len(W)).reshape(depth, -1, 2)[:, ::-1].ravel()  # A step has an LSTM's h before its cells.
        s, x = 10 ** rng.uniform(-2, 0) * rng.uniform(-1, 1, len(W)), rng.uniform(-1, 1, 1)
        after = module.step(torch.tensor((s + level)[order][None]), torch.tensor(x[None]))[1].detach().numpy()
        after = after[0, order] - level
        d = np.linalg.solve(linear.E, after - W @ s - U @ x)
        assert (np.abs(d) <= linear.remainder(np.maximum(abs(s), abs(after)), abs(x[0])) + 1e-12).all()


def test_weights_from_elsewhere_are_enclosed_and_others_are_searched():
    near = measured(st.norms.NearLinearL1(), RNN(), one_unit(0.4, 1e-5, bias=1e-12))
    assert near.kind == "enclosed"
    assert near.low < 1 / 0.5 - 1 / 0.6 < near.error < near.low + 1e-5
    for ours, theirs in [(st.norms.NearLinearL1, st.norms.WorstCaseL1), (st.norms.NearLinearL2, st.norms.SampledL2)]:
        found = [measured(norm(steps=4096), RNN(), one_unit(0.4, 0.1), 16) for norm in (ours, theirs)]
        assert found[0] == found[1]


def test_the_least_offset_has_no_finite_energy_on_all_lags():
    for weights in (one_unit(0.4, 1e-5, bias=1e-30), one_unit(0.4, 1e-5) | {"c": np.array([1e-30])}):
        assert distance(RNN().linearisation(ONE, weights), "hinf", math.inf).bound == math.inf
        assert measured(st.norms.NearLinearHinf(), RNN(), weights, 64).kind == "enclosed"


def test_on_a_finite_horizon_hinf_encloses_the_toeplitz_norm():
    found = measured(st.norms.NearLinearHinf(), RNN(), one_unit(0.0, 1e-9), 32, st.targets.Kernel(np.ones(32)))
    true = np.linalg.norm(scipy.linalg.toeplitz([0] + [1] * 31, np.zeros(32)), 2)
    assert found.low == pytest.approx(true, rel=1e-3)
    assert found.low <= true <= found.error == pytest.approx(31)


def test_with_several_outputs_l1_encloses_the_worst_case():
    """The taps e_1 and e_2 have the l1 norm 2, and the largest output is sqrt(2)."""
    weights = one_unit(0.0, 1e-9) | {"C": np.zeros((2, 1)), "c": np.zeros(2)}
    found = measured(st.norms.NearLinearL1(), RNN(), weights, 2, st.targets.Kernel(np.eye(2)[:, :, None]))
    assert found.low <= math.sqrt(2) <= found.error


@pytest.mark.parametrize("architecture", [RNN(), GRU()], ids=lambda each: each.label)
def test_a_pole_near_one_is_exact(architecture):
    (row,) = st.sweep(st.targets.Exponential(1 - 1e-6), architecture, width=1, norm="hinf", solver="construct").rows
    assert (row["error_kind"], row["error"] < 1e-8 * 1e6) == ("enclosed", True)


def test_a_rounded_state_is_not_enclosed():
    (row,) = st.sweep("exponential", "gru", width=1, bits=4, horizon=16, solver="construct").rows
    assert row["error_kind"] == "sampled"
    assert row["error"] > 0.01


def test_one_relu_unit_is_the_zero_model_and_relu_with_dt_is_declined():
    options = {"width": 1, "solver": "construct", "norm": "l1"}
    assert st.sweep(st.targets.Exponential(0.5), RNN("relu"), **options).rows[0]["error"] == pytest.approx(2)
    assert "cannot make a state decay" in st.sweep("exponential", RNN("relu", 0.1), **options).rows[0]["reason"]
