"""BFGS against closed forms, the choice among runs by validation, and what `auto` gains."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
import scipy.optimize
import torch

import seqtheory as st
from seqtheory.solvers import Gradient
from seqtheory.training import plans
from seqtheory.training.bfgs import BFGS
from seqtheory.training.data import VALIDATION_STREAM

ADAM = {"optimizer": "adam", "learning_rate": 0.01}


def minimised(function, gradient, start, steps):
    weights = torch.tensor(start)
    optimizer = BFGS(weights)

    def closure():
        weights.grad = torch.tensor(gradient(weights.numpy()))
        return function(weights.numpy())

    for _ in range(steps):
        optimizer.step(closure)
    optimizer.settle()
    return weights.numpy(), optimizer.state[weights]


def test_bfgs_solves_rosenbrock():
    found, _ = minimised(scipy.optimize.rosen, scipy.optimize.rosen_der, np.full(10, -0.5), 400)
    np.testing.assert_allclose(found, 1, atol=1e-6)


def test_the_update_is_the_textbook_one_after_scaling():
    rng = np.random.default_rng(0)
    A = (root := rng.standard_normal((5, 5))) @ root.T + np.eye(5)
    start = rng.standard_normal(5)
    point, state = minimised(lambda w: w @ A @ w / 2, lambda w: A @ w, start, 2)
    s, y, H = point - start, A @ (point - start), np.eye(5) * 0.01 / np.linalg.norm(A @ start)
    H *= max(1, s @ np.linalg.solve(H, s) / (s @ y))
    left = np.eye(5) - np.outer(s, y) / (s @ y)
    expected = left @ H @ left.T + np.outer(s, s) / (s @ y)
    np.testing.assert_allclose(state["scale"] * state["inverse"], expected, rtol=1e-10)
    np.testing.assert_allclose(state["direction"], -expected @ A @ point, rtol=1e-10)


def test_bfgs_backs_out_of_an_overflow():
    def cliff(w):
        return np.inf if w[0] > 1.5 else np.hypot(1e-3, w[0] - 1)

    found, _ = minimised(cliff, lambda w: (w - 1) / np.hypot(1e-3, w - 1), np.array([-50.0]), 200)
    assert found[0] == pytest.approx(1, abs=1e-6)


def error(target, architecture, solver, **options):
    return st.sweep(target, architecture, solver=solver, **options).table


@pytest.mark.parametrize("architecture", ["linear_rnn", "ssm"])
def test_auto_reaches_the_construction_from_a_random_start(architecture):
    options = {"width": 4, "horizon": 128}
    best = error("power_law", "linear_rnn", "construct", **options).error[0]
    assert error("power_law", architecture, Gradient(), **options).error[0] == pytest.approx(best, rel=0.01)


def test_auto_is_far_below_adam_in_as_many_steps():
    options = {"width": 6, "horizon": 32}
    auto, adam = (error("hammerstein", "rnn", Gradient(800, **each), **options) for each in ({}, ADAM))
    assert auto.error[0] < adam.error[0] / 10
    assert list(auto.loc[0, ["optimizer", "steps", "learning_rate"]]) == ["bfgs", 800, 0.01]


def test_a_large_model_gets_soap_and_a_search(monkeypatch):
    monkeypatch.setattr(plans, "MAX_DENSE", 10)
    row = error("wiener", "gru", Gradient(30), width=3, horizon=16).iloc[0]
    assert row.optimizer == "soap" and f"{row.learning_rate:g}" in row.search.split(", ")


def test_a_gradient_that_is_not_the_losss_falls_back_to_adam():
    auto, adam = (error("cusp", "threshold_network", Gradient(600, **each), width=4, depth=1) for each in ({}, ADAM))
    assert auto.validation_error[0] <= adam.validation_error[0]


def test_a_list_of_rates_keeps_the_run_that_validates_best():
    def table(rate):
        return error(
            "wiener", "rnn", Gradient(20, optimizer="adam", learning_rate=rate), width=3, horizon=16, seeds=[0, 1]
        )

    rates = [1e-4, 0.03, 30.0]
    each, chosen = [table(rate) for rate in rates], table(rates)
    for seed in (0, 1):
        best = min(each, key=lambda one: one.validation_error.fillna(np.inf)[seed])
        assert (chosen.error[seed], chosen.learning_rate[seed]) == (best.error[seed], best.learning_rate[seed])
    assert set(chosen.search) == {"0.0001, 0.03, 30"}


def test_a_search_goes_on_while_its_best_rate_is_at_the_edge():
    row = error("exponential", "linear_rnn", Gradient(5, optimizer="adam"), width=2, horizon=16).iloc[0]
    assert row.search.startswith("0.003, 0.01, 0.03, 0.1") and row.learning_rate >= 0.1


def test_on_noise_the_finish_is_not_kept():
    x, noise = np.random.default_rng(0).standard_normal((2, 400))
    recording = st.targets.Recording(x, np.convolve(x, [1, 0.5])[:400] + noise)
    auto, adam = (error(recording, "rnn", Gradient(100, 8, 32, **each), width=4) for each in ({}, ADAM))
    assert auto.error[0] == adam.error[0]


def test_soap_leaves_unreached_taps_at_zero():
    solver = Gradient(20, length=8, optimizer="soap", learning_rate=0.03)
    results = st.sweep("wiener", "tcn", width=3, depth=5, horizon=8, solver=solver)
    taps = results.fitted(results.table.trial[0]).weights["A"][:, :, 3:]
    assert taps[:3].all() and not taps[3:].any()


def test_training_goes_on_from_a_folder(tmp_path):
    def sweep(solver, **options):
        return st.sweep("wiener", "rnn", solver=solver, **{"width": 3, "horizon": 16, "seeds": [0, 1]} | options)

    first = sweep(Gradient(40, **ADAM), out=tmp_path)
    later = sweep(Gradient(60, start=tmp_path), out=tmp_path)
    for before, trial in zip(first.table.validation_error, later.table.trial, strict=True):
        assert later.curves(trial)["validation"][0, 1] == pytest.approx(before, rel=1e-5)
    assert (later.table.error < first.table.error / 2).all()
    assert sweep(Gradient(60, start=tmp_path), out=tmp_path).reused == 2
    assert str(tmp_path) not in (tmp_path / "results.csv").read_text() and st.verify(tmp_path) == []
    with pytest.raises(st.InputError, match="has no rnn of width 4"):
        sweep(Gradient(start=tmp_path), width=4)
    with pytest.raises(st.InputError, match="expected random, construction, or a folder"):
        sweep(Gradient(start="constrution"))
    sweep(Gradient(5, **ADAM), out=tmp_path)
    with pytest.raises(st.InputError, match="Give FOLDER/TRIAL"):
        sweep(Gradient(start=tmp_path))
    assert set(sweep(Gradient(2, start=tmp_path / first.table.trial[1])).table.status) == {"ok"}


@dataclass(frozen=True)
class Sign(st.Filter):
    """The sign of the input as two probabilities, but nonsense at the odd steps, which do not count."""

    training_loss: ClassVar = "cross_entropy"
    signature: ClassVar = st.Signature(1, 2)
    law: ClassVar = st.laws.Gaussian()

    def respond(self, x):
        y = np.concatenate([x > 0, x <= 0], axis=-1).astype(float)
        y[:, 1::2] = y[:, 1::2, ::-1]
        return y

    def training_mask(self, x):
        return np.broadcast_to(np.arange(x.shape[1]) % 2 == 0, x.shape[:2])


def test_a_target_names_its_loss_and_masks_its_rows():
    results = st.sweep(
        Sign(), "tcn", width=2, depth=1, horizon=8, solver=Gradient(100, optimizer="adam", learning_rate=0.1)
    )
    x, _ = Sign().sample(np.random.default_rng(VALIDATION_STREAM), 4096, 8)
    trial = results.table.trial[0]
    chances = results.model(trial)(torch.tensor(x)).detach()
    np.testing.assert_allclose(chances, results.fitted(trial).predict(x), atol=1e-12)
    labels = torch.tensor(x[:, ::2].ravel() <= 0).long()
    loss = torch.nn.functional.nll_loss(chances[:, ::2].flatten(0, 1).log(), labels)
    assert results.table.validation_error[0] == pytest.approx(float(loss), rel=1e-4) and loss < 0.1
    last = np.sqrt(np.mean(np.sum((chances.numpy() - Sign().respond(x))[:, -1] ** 2, axis=-1)))
    assert results.table.error[0] == pytest.approx(last, rel=0.05)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training_loss": "crossentropy"}, "Did you mean 'cross_entropy'"),
        ({"signature": st.Signature(1, 1)}, "an output for each class"),
        ({"training_mask": lambda self, x: np.zeros(x.shape[:2])}, "counts no step"),
        ({"training_mask": lambda self, x: np.ones(x.shape[1])}, "gave the shape"),
    ],
)
def test_a_loss_that_would_train_nothing_is_refused(changes, message):
    with pytest.raises(st.InputError, match=message):
        st.sweep(type("Changed", (Sign,), changes)(), "rnn", width=2, horizon=8, solver=Gradient(2))


def test_a_start_remembers_the_seed_that_drew_it(tmp_path):
    def sweep(start, out, seeds):
        solver = Gradient(2, start=start)
        return st.sweep("wiener", "rnn", width=1, horizon=8, solver=solver, seeds=seeds, out=tmp_path / out).table

    sweep("random", "first", [3, 4])
    assert list(sweep(tmp_path / "first", "second", [0, 4]).start_seed) == [3, 4]
    assert list(sweep(tmp_path / "second", "third", [0, 1]).start_seed) == [3, 3]


def test_a_stored_start_leaks_no_rows_of_a_recording(tmp_path):
    x = np.random.default_rng(0).standard_normal(300)
    y = np.convolve(x, [1, 0.5])[:300]

    def sweep(solver, out=None, **split):
        return st.sweep(st.targets.Recording(x, y, **split), "linear_rnn", width=1, solver=solver, out=out).rows[0]

    sweep("construct", tmp_path / "constructed")
    sweep(Gradient(2), tmp_path / "trained")
    assert sweep(Gradient(2, start=tmp_path / "constructed"))["validation_error"] is None
    assert sweep(Gradient(2, start=tmp_path / "trained"))["validation_error"] > 0
    with pytest.raises(st.InputError, match="another recording or split"):
        sweep(Gradient(2, start=tmp_path / "trained"), test_rows="20:100")
