import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.engine import registry

T, LINEAR = st.targets, st.architectures.LinearEncoderDecoder()
NORMS = ["l2", "hinf", "l1"]


def row(target, **options):
    (only,) = st.sweep(target, LINEAR, **options).table.to_dict("records")
    assert only["status"] == "ok", only["reason"]
    return only


@pytest.mark.parametrize(("norm", "name"), [("l2", "E1.hilbert.hs"), ("hinf", "E1.hilbert.spectral")])
def test_e1_reference_values_close_the_bracket(reference, norm, name):
    found = row(T.Hilbert(16, 16), width=16, context=3, norm=norm)
    assert [found["lower"], found["error"], found["upper"]] == [reference(name)] * 3


@pytest.mark.parametrize("basis", ["cosine", "random"])
def test_targets_have_the_chosen_singular_values(basis):
    for decay, values in (("exponential", np.exp(-0.5 * np.arange(5))), ("power", np.arange(1, 6) ** -0.5)):
        np.testing.assert_allclose(np.linalg.svdvals(T.TwoTime(decay, 0.5, basis, 9, 5).matrix), values)


def test_copying_and_reversal():
    x = np.arange(4.0)[None, :, None]
    assert T.Copying(4).respond(x).ravel().tolist() == [0, 1, 2, 3]
    assert T.Reversal(4).respond(x).ravel().tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize("target", [T.Copying(12), T.Reversal(12)], ids=["copying", "reversal"])
@pytest.mark.parametrize(("norm", "best"), [("l2", np.sqrt(7)), ("hinf", 1), ("l1", 1)])
def test_permutations_are_solved_optimally_below_full_width(target, norm, best):
    found = row(target, width=5, context=6, norm=norm)
    assert [found["lower"], found["error"]] == pytest.approx([best, best], rel=1e-5)


def test_a_model_of_the_budget_is_recovered_with_growing_and_decaying_modes():
    t, s = np.arange(40)[:, None], np.arange(25)
    R = 1.1**t * np.cos(0.7 * s) + 0.8**t * np.cos(2 * t) * 0.5**s
    assert row(T.TwoTimeKernel(R), width=3, context=2)["error"] < 1e-9 * np.linalg.norm(R)


def test_a_narrow_model_is_far_better_than_a_shift_register():
    found = row(T.Hilbert(64, 64), width=6, context=6)
    assert found["error"] < 3 * found["lower"] < 1e-2 * found["upper"]


def test_l1_is_minimised_and_e2_is_sharp():
    found = row(T.TwoTimeKernel([np.ones(16), (-1.0) ** np.arange(16)]), width=16, context=1, norm="l1")
    assert (found["lower"], found["lower_source"]) == (pytest.approx(8), "E2")
    assert found["bound.context_rank"] == pytest.approx(4 / np.sqrt(2))
    assert found["error"] == pytest.approx(8, rel=0.01)


def test_e3_sees_a_width_that_the_rank_does_not():
    """One state writes c v^t; against a pulse at step 1 of 3, its best is the constant 1/3."""
    found = row(T.TwoTimeKernel([[0.0], [1.0], [0.0]]), width=1, context=1)
    assert found["bound.context_rank"] == 0
    assert found["bound.recurrence_order"] == pytest.approx(np.sqrt(1 / 2))
    assert found["error"] == pytest.approx(np.sqrt(2 / 3))


@pytest.mark.parametrize("seed", range(6))
def test_random_search_finds_no_violation(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 9, 2)
    R = rng.normal(size=shape) * rng.uniform(0.3, 1) ** np.add.outer(*map(np.arange, shape))
    target = T.TwoTimeKernel(R * [0.0, 1e-150, 1e150, 1.0, 1.0, 1.0][seed])
    table = st.sweep(target, LINEAR, width=[1, 2, 3, 9], context=[1, 3], norm=NORMS).table
    assert (table.status == "ok").all()
    assert (table.lower <= table.error).all()
    assert (table.error <= table.upper + table.floor).all()


@pytest.mark.parametrize("name", ["linear_encoder_decoder", "encoder_decoder"])
def test_modules_follow_their_recurrences(name):
    architecture, budget, signature = registry.make("architecture", name), {"width": 3, "context": 2}, (1, 1, 6)
    rng, signature = np.random.default_rng(0), st.Signature(*signature)
    w = {k: 0.5 * rng.normal(size=v.shape) for k, v in architecture.build(budget, signature).state_dict().items()}
    x, h, y, act = rng.normal(size=(1, 5, 1)), np.zeros(3), [], np.tanh if "a" in w else np.array
    for value in x[0]:
        h = act(w["W"] @ h + w["U"] @ value + w.get("a", 0))
    g = w["P"] @ w["Q"] @ h
    for _ in range(6):
        y.append(w["C"] @ g + w.get("c", 0))
        g = act(w["V"] @ g + w.get("b", 0))
    np.testing.assert_allclose(architecture.restore(budget, signature, w)(torch.tensor(x)).detach()[0], y)
    np.testing.assert_allclose(architecture.predict(budget, signature, w, x)[0], y)
    assert architecture.declared(budget, w) == budget


@pytest.mark.parametrize("norm", NORMS)
def test_sampled_norms_agree_with_exact_ones_on_a_linear_model(norm):
    target = T.TwoTime("power", 1.0, "random", 10, 7)
    results = st.sweep(target, LINEAR, width=3, context=2, norm=norm)
    (trial,), (exact,) = results.table.trial, results.table.error
    value, se = results.component(trial, "norm").sampled(target, results.fitted(trial))
    assert value == pytest.approx(exact, abs=4 * se if se else 1e-9)


def test_training_nears_e1_and_the_nonlinear_model_gets_no_rank_bound():
    solver = {"name": "gradient", "steps": 200, "batch_size": 64}
    table = st.sweep(T.Copying(4), [LINEAR, "encoder_decoder"], width=6, context=2, solver=solver).table
    nonlinear, linear = table.to_dict("records")
    assert linear["lower"] <= linear["error"] < 1.02 * linear["lower"]
    assert nonlinear["error_kind"] == "sampled" and np.isnan(nonlinear["lower"])
    assert nonlinear["error"] < 1.1 * linear["lower"]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (T.TwoTimeKernel(np.ones(3)), {}, "real matrix"),
        (T.Hilbert(), {"horizon": 8}, "exactly 32 inputs"),
        (T.Copying(1024), {"width": 512, "context": 512}, "too large"),
    ],
)
def test_bad_requests_are_refused(target, options, message):
    with pytest.raises(st.InputError, match=message):
        st.sweep(target, LINEAR, **options)
