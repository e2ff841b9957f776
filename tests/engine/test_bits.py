"""`budget.bits`: the state is really rounded, one fit serves every precision, and only true bounds remain."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.core.architecture import State
from seqtheory.core.stepping import stepped
from seqtheory.core.target import Signature
from seqtheory.engine import registry
from seqtheory.sequences.norms import runs

QUICK = {"horizon": 32, "effort": "fast"}


class Smoother(torch.nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.last = fault, 0.0
        self.gain = torch.nn.Parameter(torch.ones(1))

    def forward(self, x):
        return self.gain * x.cumsum(1)

    def step(self, state, x):
        total = x if state is None else state[:, -1:] + x
        if self.fault == "hidden":
            total = self.last = x if state is None else self.last + x
        kept = {"more": [total, total], "cache": [total] if state is None else [state, total]}.get(self.fault, [total])
        return self.gain * total * (2 if self.fault == "other" else 1), torch.cat(kept, 1)


@dataclass(frozen=True)
class Summing(st.Architecture):
    axes: ClassVar = {"width": st.Axis((1,), 1)}
    fault: str = ""

    def build(self, budget, signature):
        module = Smoother(self.fault)
        if self.fault == "no step":
            module.step = None
        return module

    def carried_state(self, budget, signature):
        states = {"undeclared": None, "cache": State(size=None, per_step=1)}
        return states.get(self.fault, State(size=1, continuous=True))


@dataclass(frozen=True)
class Untrained(st.Solver):
    def declines(self, problem):
        return None

    def solve(self, problem, jobs, runtime):
        for job in jobs:
            module = problem.architecture.initial(job.budget, problem.target.signature, 0)
            yield st.Solution(job, {name: tensor.numpy() for name, tensor in module.state_dict().items()})


def states_of(module, x):
    seen = []
    with torch.no_grad():
        stepped(module, x, lambda state: seen.append(state) or state)
    return seen


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    out = tmp_path_factory.mktemp("bits")
    st.sweep("power_law", "linear_rnn", width=3, bits=[None, 1, 3, 30], out=out, **QUICK)
    return st.load(out)


def test_one_fit_serves_every_precision_and_many_bits_lose_nothing(swept):
    exact, one, three, many = swept.rows
    assert [row.get("bits") for row in swept.rows] == [None, 1, 3, 30]
    assert len({record["fit"] for record in swept.records.values()}) == 1
    assert {(row["parameters"], row["states"]) for row in swept.rows} == {(15, 3)}
    assert one["error"] > three["error"] > 2 * many["error"]
    assert many["error"] == pytest.approx(exact["error"], abs=4 * many["error_se"])
    assert st.verify(swept) == []


def test_linear_theorems_go(swept):
    exact, *rounded = swept.rows
    assert exact["upper"] and exact["error_kind"] == "exact"
    for row in rounded:
        assert row["upper"] is None and row["error_kind"] == "sampled"
        bounds = swept.record(row["trial"])["bounds"].values()
        assert {bound["source"] for bound in bounds if bound["value"] is not None} <= {"F1", "N2", "N6"}


def test_a_window_stays():
    (row,) = st.sweep("power_law", "linear_cnn", width=2, depth=2, bits=12, **QUICK).rows
    assert row["bound.unseen_tail"] == pytest.approx(np.linalg.norm(st.targets.PowerLaw().taps(32)[4:]))


def test_the_saved_model_keeps_to_its_levels_on_any_input(swept):
    trial = swept.rows[2]["trial"]
    x = np.random.default_rng(0).standard_normal((60, 50, 1)) * np.geomspace(0.1, 1e6, 60)[:, None, None]
    x[0, 5], x[1, 5] = np.nan, np.inf
    module = swept.model(trial)
    states = torch.cat(states_of(module, torch.tensor(x))).numpy()
    assert [len(np.unique(column.copy().view(np.int64))) for column in states.T] == [8, 8, 8]
    np.testing.assert_array_equal(swept.fitted(trial).predict(x), module(torch.tensor(x)).detach())


def test_the_grid_owes_nothing_to_the_test_inputs(swept, monkeypatch):
    monkeypatch.setattr(runs, "TEST_ENTROPY", 1)
    again = st.sweep("power_law", "linear_rnn", width=3, bits=3, **QUICK)
    (row,), old = again.rows, swept.rows[2]
    assert row["error"] != old["error"]
    np.testing.assert_equal(again.fitted(row["trial"]).weights, swept.fitted(old["trial"]).weights)


def test_rounded_and_unrounded_trials_are_different_curves(swept):
    from seqtheory.analysis.curves import curves

    assert {curve.axis: len(curve.points) for curve in curves(swept)} == {"width": 1, "bits": 3}


@pytest.mark.parametrize("fault", ["", "cache"])
def test_a_plugin_is_rounded(fault):
    results = st.sweep("power_law", Summing(fault), solver=Untrained(), bits=2, **QUICK)
    last = states_of(results.model(results.rows[0]["trial"]), torch.randn(200, 20, 1, dtype=torch.float64))[-1]
    assert last.shape[1] == (20 if fault else 1) and len(last.unique()) == 4


@pytest.mark.parametrize(
    ("fault", "reason"), [("no step", "needs a module with step"), ("undeclared", "declares none")]
)
def test_what_cannot_be_rounded_is_declined(fault, reason):
    rows = st.sweep("power_law", Summing(fault), solver=Untrained(), bits=[None, 2], **QUICK).rows
    assert [row["status"] for row in rows] == ["ok", "declined"] and reason in rows[1]["reason"]


@pytest.mark.parametrize(
    ("fault", "reason"), [("hidden", "more than its state"), ("more", "declares real"), ("other", "another map")]
)
def test_a_dishonest_step_gets_no_number(fault, reason):
    with pytest.warns(RuntimeWarning, match=reason):
        (row,) = st.sweep("power_law", Summing(fault), solver=Untrained(), bits=2, **QUICK).rows
    assert (row["status"], row["error"], row["lower"]) == ("failed", None, None)


def test_a_state_that_would_take_hours_is_declined():
    rows = st.sweep("exponential", "linear_cnn", width=1, depth=[2, 16], bits=4, effort="fast").rows
    reasons = {row["depth"]: row["reason"] for row in rows}
    assert reasons[2] is None and "carries 65,535" in reasons[16]


@pytest.mark.parametrize("bits", [0, 54, 2.5, "many", []])
def test_bad_bits_are_refused(bits):
    with pytest.raises(st.InputError, match=r"budget\.bits"):
        st.sweep("power_law", "linear_rnn", bits=bits)


def test_a_recording_is_calibrated_on_its_training_rows():
    x = np.random.default_rng(0).standard_normal(600)
    louder = np.concatenate([x[:560], 100 * x[560:]])
    grids = []
    for inputs in (x, louder):
        target = st.targets.Recording(inputs, 3 + np.convolve(inputs, [1, 0.5])[:600])
        results = st.sweep(target, Summing(), solver=Untrained(), bits=6)
        model = results.fitted(results.rows[0]["trial"])
        grids.append(model.weights)
        y = model.module()(torch.tensor(inputs[None, :, None])).detach()
        np.testing.assert_allclose(y, model.predict(inputs[None, :, None]))
    np.testing.assert_equal(*grids)


@pytest.mark.parametrize(
    "choice",
    [
        *("linear_rnn", "ssm", "linear_cnn", "tcn", "esn", "linear_reservoir", "state_affine"),
        {"name": "ssm", "modes": "complex"},
        {"name": "esn", "readout": "neural"},
    ],
    ids=str,
)
def test_steps_give_the_forward_pass(choice):
    architecture, signature = registry.make("architecture", choice), Signature(2, 3)
    budget = {axis: {"width": 5, "depth": 3}[axis] for axis in architecture.axes}
    module, x = architecture.initial(budget, signature, 0), torch.rand(4, 20, 2, dtype=torch.float64)
    torch.testing.assert_close(stepped(module, x), module(x), rtol=1e-10, atol=1e-12)
    assert states_of(module, x)[0].shape == (4, architecture.carried_state(budget, signature).size)


@pytest.mark.parametrize("position", ["rotary", "learned"])
def test_a_cache_that_is_still_filling_is_rounded(position):
    model = st.architectures.Transformer(position, span=4, positions=8)
    solver, norm = st.solvers.Gradient(steps=1), {"name": "sampled_l2", "steps": 1}
    results = st.sweep("power_law", model, solver=solver, norm=norm, width=2, depth=1, horizon=8, bits=[None, 2, 40])
    models = {row.get("bits"): results.model(row["trial"]) for row in results.rows}
    x, states = torch.randn(16, 8, 1, dtype=torch.float64, generator=torch.Generator().manual_seed(0)), []
    torch.testing.assert_close(models[40](x), models[None](x), atol=1e-9, rtol=0)
    stepped(models[2], x, lambda state: states.append(state) or state)
    assert states[0].shape[1] < states[-1].shape[1] == results.table.states[0]
    assert max(len(column.unique()) for state in states for column in state.T) == 4
