import os
import signal
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.architectures import LSTM, RNN, SSM, TCN, LinearCNN, LinearRNN, Transformer
from seqtheory.engine import registry
from seqtheory.solvers import Gradient
from seqtheory.targets import Exponential, Kernel, PowerLaw, Recording, Wiener

SHORT = {"steps": 20, "batch_size": 4, "length": 24}
ADAM = {"optimizer": "adam", "learning_rate": 0.01}
AXES = {"width": 3, "depth": 2, "heads": 1, "feedforward": 4}


def train(target, architecture, seeds=(0,), widths=(3,), horizon=64, norm="l2", **parameters):
    problem = st.Problem(target, architecture, norm, horizon)
    budgets = [{axis: (AXES | {"width": width})[axis] for axis in architecture.axes} for width in widths]
    jobs = [st.Job(budget, seed) for budget in budgets for seed in seeds]
    return list(Gradient(**parameters).solve(problem, jobs, st.Runtime()))


def assert_same(first, second, tolerance=0.0):
    for name, array in first.weights.items():
        np.testing.assert_allclose(second.weights[name], array, rtol=0, atol=tolerance)


class Awkward(torch.nn.Module):
    """What a plugin may hold: complex, frozen and unused tensors, a buffer that changes, and dropout."""

    def __init__(self, width):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.randn(width, dtype=torch.complex128))
        self.frozen = torch.nn.Parameter(torch.randn(width, dtype=torch.complex128), requires_grad=False)
        self.unused = torch.nn.Parameter(torch.ones(2, dtype=torch.float64))
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))
        self.dropout = torch.nn.Dropout(0.02)

    def forward(self, x):
        self.calls += self.training
        return self.dropout(x) * (self.gain * self.frozen).sum().imag


@dataclass(frozen=True)
class Plugin(st.Architecture):
    axes: ClassVar = {"width": st.Axis((1,), 8)}

    def build(self, budget, signature):
        return Awkward(budget["width"])


@dataclass(frozen=True)
class Fixed(Plugin):
    untrainable: ClassVar = "its weights are given"


@dataclass(frozen=True)
class OddSeedsExplode(LinearRNN):
    def initial(self, budget, signature, seed):
        module = super().initial(budget, signature, seed)
        module.U.data[0] *= np.nan if seed % 2 else 1
        return module


@pytest.mark.parametrize("architecture", [LinearRNN(), SSM(), SSM("best")], ids=lambda a: a.label)
def test_one_state_learns_an_exponential(architecture):
    table = st.sweep(Exponential(0.8), architecture, width=1, solver=Gradient(steps=600)).table
    assert table.horizon[0] == "all" and table.error_kind[0] != "sampled" and table.error[0] < 1e-4


@pytest.mark.parametrize("norm", ["l2", "l1", "hinf"])
def test_the_kernel_loss_is_the_problems_norm(norm):
    rho = np.random.default_rng(0).standard_normal((40, 2, 3)) * 0.7 ** np.arange(40)[:, None, None]
    results = st.sweep(Kernel(rho), LinearRNN(), width=2, norm=norm, solver=Gradient(steps=40))
    (row,) = results.table.itertuples()
    assert results.curves(row.trial)["loss"][:, 1].min() == pytest.approx(
        row.error, rel=1e-3 if norm == "hinf" else 1e-9
    )


def test_lbfgs_reaches_the_construction():
    solvers = ["construct", Gradient(optimizer="lbfgs", steps=200)]
    table = st.sweep(PowerLaw(), LinearRNN(), width=3, horizon=128, solver=solvers).table
    assert table.error[0] == pytest.approx(table.error[1], rel=1e-4)


@pytest.mark.parametrize("architecture", [LinearRNN(), LinearCNN()], ids=lambda a: a.label)
def test_a_start_from_the_construction_is_never_worse_and_needs_no_seed(architecture):
    solvers = ["construct", Gradient(start="construction", steps=10, length=64)]
    budget = dict.fromkeys(architecture.axes, 6)
    table = st.sweep(PowerLaw(), architecture, solver=solvers, seeds=[0, 1], effort="fast", **budget).table
    errors = table.set_index("solver").error
    assert len(table) == 2 and errors["gradient"] <= errors["construct"]


@pytest.mark.parametrize("target", ["tent", "square"])
def test_a_construction_smaller_than_its_budget_is_a_valid_start(target):
    solvers = ["construct", Gradient(start="construction", steps=2, learning_rate=1e-12)]
    table = st.sweep(target, "relu_network", solver=solvers, norm="l2", width=8, depth=3).table
    assert list(table.status) == ["ok", "ok"] and table.error[1] == pytest.approx(table.error[0], abs=1e-8)


def test_over_all_lags_the_loss_covers_a_deep_networks_window():
    results = st.sweep(Exponential(0.5), LinearCNN(), width=2, depth=[3, 10], solver=Gradient(steps=100))
    row = results.table.set_index("depth").loc[10]
    assert results.curves(row.trial)["loss"][:, 1].min() == pytest.approx(row.error)


def test_on_a_long_horizon_the_deepest_tap_is_trained():
    problem, budget = st.Problem(Wiener(), TCN(), "l2", 2048), {"width": 1, "depth": 11}
    (solution,) = Gradient(steps=2).solve(problem, [st.Job(budget, 0)], st.Runtime())
    assert (solution.weights["A"] != TCN().initial(budget, problem.target.signature, 0).A.detach().numpy()).all()


def test_the_sampled_loss_of_a_linear_model_estimates_the_kernel_loss():
    target = Kernel(np.random.default_rng(0).standard_normal((33, 2, 3)))
    exact, sampled = (
        train(target, LinearRNN(), horizon=33, steps=1, loss=loss, batch_size=4096)[0].curves["loss"][0, 1]
        for loss in ("kernel", "sampled")
    )
    assert sampled == pytest.approx(exact, rel=5e-3) and sampled != exact


def test_a_passing_overflow_on_long_lags_is_not_divergence():
    (solution,) = train(Exponential(0.999), LinearRNN(), [1], [8], "all", steps=60, learning_rate=0.03)
    assert solution.diverged is None and len(solution.curves["loss"]) < 61


@pytest.mark.parametrize("architecture", [RNN(), LSTM(), TCN(), Transformer()], ids=lambda a: a.label)
def test_nonlinear_models_beat_every_linear_one(architecture):
    target = Wiener(linear=Exponential(0.3))
    solvers = {LinearRNN(): Gradient(steps=200), architecture: Gradient(steps=400, batch_size=8)}
    linear, nonlinear = (st.sweep(target, a, width=8, horizon=16, solver=s).table.error[0] for a, s in solvers.items())
    assert nonlinear < linear / 3


@pytest.mark.parametrize(
    ("target", "architecture", "tolerance"),
    [(Wiener(), a, 0.0) for a in (RNN(), LSTM(), TCN(), Transformer(), Plugin())]
    + [(t, a, 1e-11) for t in (Wiener(), Exponential()) for a in (LinearRNN(), LinearCNN(), SSM(modes="complex"))],
    ids=lambda part: getattr(part, "name", ""),
)
def test_a_result_does_not_depend_on_its_batch_mates(target, architecture, tolerance):
    together = train(target, architecture, [0, 1, 2], [2, 3], loss="sampled", **SHORT)
    assert_same(together[4], train(target, architecture, [1], [3], loss="sampled", **SHORT)[0], tolerance)
    assert not np.array_equal(together[3].curves["loss"], together[4].curves["loss"])


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs", "bfgs", "soap"])
def test_a_nan_is_named_and_stays_in_its_seed(optimizer):
    healthy, broken = train(Exponential(), OddSeedsExplode(), [0, 1], optimizer=optimizer, **SHORT)
    assert broken.diverged == "U is not finite at step 0" and healthy.diverged is None
    assert_same(healthy, train(Exponential(), LinearRNN(), optimizer=optimizer, **SHORT)[0], 1e-11)


@pytest.mark.parametrize("architecture", [LinearRNN(), RNN("relu")], ids=lambda a: a.label)
def test_an_explosion_gives_the_status_diverged(architecture):
    table = st.sweep(Exponential(), architecture, width=8, solver=Gradient(steps=50, learning_rate=1e4)).table
    assert table.status[0] == "diverged" and "the gradient of W" in table.reason[0]


def test_any_module_is_trained():
    start = Plugin().initial({"width": 3}, st.Signature(1, 1), 0)
    (solution,) = train(Kernel([2.0]), Plugin(), steps=600, length=8, **ADAM)
    weights = solution.weights
    assert (weights["gain"] * weights["frozen"]).sum().imag == pytest.approx(2, abs=0.1)
    assert (
        np.array_equal(weights["frozen"], start.frozen) and (weights["unused"] == 1).all() and weights["calls"] == 600
    )


@pytest.mark.parametrize("scale", [2.0**-490, 2.0**490])
@pytest.mark.parametrize("architecture", [LinearRNN(), RNN()], ids=lambda a: a.label)
def test_the_targets_units_do_not_matter(architecture, scale):
    rho = 0.5 ** np.arange(64)
    unit, scaled = (train(Kernel(size * rho), architecture, **SHORT)[0].curves["loss"] for size in (1, scale))
    np.testing.assert_allclose(scaled[:, 1], scale * unit[:, 1], rtol=1e-12)


def test_a_continuous_time_rnn_trains_alike_at_every_step():
    coarse, fine = (train(Wiener(), RNN(dt=dt), precision=64, **SHORT)[0].curves["loss"] for dt in (2.0, 0.01))
    np.testing.assert_allclose(fine, coarse, rtol=1e-9)


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs", "auto"])
def test_a_zero_kernel_is_learnt(optimizer):
    (solution,) = train(Kernel(np.zeros(64)), LinearRNN(), steps=300, optimizer=optimizer)
    assert solution.diverged is None and solution.curves["loss"][-1, 1] < 1e-4


def test_a_recording_is_selected_on_validation_and_its_test_rows_are_never_read():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(300)
    y = np.convolve(x, [1, 0.5])[:300] + rng.standard_normal(300)
    (solution,) = train(Recording(x, y), LSTM(), widths=[16], horizon=None, steps=300, batch_size=4, length=64)
    steps, errors = solution.curves["validation"].T
    assert solution.details["best_step"] == steps[errors.argmin()] < 300
    y[-20:] = 100
    assert_same(
        solution, train(Recording(x, y), LSTM(), widths=[16], horizon=None, steps=300, batch_size=4, length=64)[0]
    )


def test_the_details_give_the_protocol_as_it_was_used():
    def protocol(*arguments, **keywords):
        details = train(*arguments, steps=2, **ADAM | keywords)[0].details
        return [details[key] for key in ("optimizer", "learning_rate", "steps", "length", "batch_size", "loss")]

    recording = Recording(*np.random.default_rng(0).standard_normal((2, 100)))
    rows = len(recording.segments("train")[0].x)
    assert protocol(recording, LinearRNN(), horizon=None) == ["adam", 0.01, 2, rows, 32, "sampled"]
    assert protocol(Exponential(), LinearRNN(), optimizer="lbfgs") == ["lbfgs", None, 2, 64, None, "kernel"]
    assert protocol(st.targets.Tent(), st.architectures.ReluNetwork(), horizon=None)[3:] == [None, 256, "sampled"]


@pytest.mark.parametrize(("loss", "tolerance"), [("kernel", 1e-12), ("sampled", 0.05)])
def test_the_validation_error_is_that_of_the_kept_weights(loss, tolerance):
    target = Exponential(0.5)
    (solution,) = train(target, LinearRNN(), steps=10, loss=loss, batch_size=2)
    error = np.linalg.norm(LinearRNN().kernel({"width": 3}, solution.weights, 64) - target.taps(64))
    assert solution.details["validation_error"] == pytest.approx(error, rel=tolerance)


def test_a_fit_reads_only_what_changes_its_weights():
    def reads(solver, architecture, norm="l2", horizon=64, effort="fast"):
        return solver.reads(st.Problem(Exponential(), architecture, norm, horizon, effort), {"width": 2})

    fixed, tuned = Gradient(length=64), Gradient(length=64, start="construction")
    assert reads(fixed, RNN()) == reads(fixed, RNN(), "l1", 128, "tight")
    assert reads(Gradient(**ADAM), RNN()) == reads(Gradient(**ADAM, batch_size=32, steps=2000, loss="sampled"), RNN())
    assert reads(fixed, RNN()) != reads(Gradient(precision=64), RNN())
    assert reads(Gradient(), RNN()) != reads(Gradient(), RNN(), horizon=128)
    assert reads(fixed, LinearRNN()) != reads(fixed, LinearRNN(), "l1")
    assert reads(tuned, LinearRNN()) != reads(tuned, LinearRNN(), effort="tight")


def test_a_plugins_construction_serves_as_a_start(monkeypatch):
    @dataclass(frozen=True)
    class Given(st.Solver):
        family: ClassVar = "construct"
        priority: ClassVar = 1000

        def declines(self, problem):
            return None

        def solve(self, problem, jobs, runtime):
            return (st.Solution(job, {"W": np.eye(1) / 4, "U": np.eye(1), "C": np.eye(1)}) for job in jobs)

    entries = {kind: dict(registry.entries(kind)) for kind in ("solver", "norm")}
    entries["solver"]["given"] = registry.Entry(Given, "this test")
    monkeypatch.setattr(registry, "entries", entries.get)
    (solution,) = train(
        Exponential(), LinearRNN(), widths=[1], start="construction", steps=2, optimizer="adam", learning_rate=1e-5
    )
    assert solution.weights["W"] == pytest.approx(0.25, abs=1e-4)


def test_the_loss_curve_is_short_and_fine_at_the_start():
    steps = train(Exponential(), SSM(), steps=1000, **ADAM)[0].curves["loss"][:, 0]
    assert len(steps) <= 300 and list(steps[:20]) == list(range(20)) and steps[-1] == 1000


def test_training_leaves_no_trace(tmp_path, monkeypatch, capfd, recwarn):
    def settings():
        return torch.get_rng_state().tolist(), torch.get_num_threads(), signal.getsignal(signal.SIGTERM)

    monkeypatch.chdir(tmp_path)
    before = settings()
    with torch.no_grad():
        train(Wiener(), Plugin(), **SHORT)
    assert settings() == before and not os.listdir() and capfd.readouterr() == ("", "") and not recwarn.list


@pytest.mark.parametrize(
    ("architecture", "solver", "reason"),
    [
        (Fixed(), {}, "cannot train fixed: its weights are given"),
        ("rnn", {"loss": "kernel"}, "linear model"),
        ("tcn", {"start": "construction"}, "has a"),
    ],
)
def test_what_cannot_be_trained_is_declined(architecture, solver, reason):
    table = st.sweep("exponential", architecture, width=2, solver={"name": "gradient", **solver}).table
    assert table.status[0] == "declined" and reason in table.reason[0]


@pytest.mark.parametrize(
    ("trainer", "solver", "message"),
    [
        ({"device": 2}, {}, "Did you mean 'devices'"),
        ({"devices": 0}, {}, "trainer.devices=0"),
        ({"accelerator": "abacus"}, {}, "Valid: auto"),
        ({"accelerator": "cpu", "devices": 3}, {"batch_size": 2}, "cannot be shared"),
        ({}, {"batch_size": 10**8}, "Lower solver.batch_size"),
    ],
)
def test_bad_options_are_refused_before_any_work(trainer, solver, message):
    with pytest.raises(st.InputError, match=message):
        st.sweep("wiener", "rnn", width=2, solver=Gradient(**solver), trainer=trainer)
