"""Widths chosen by a number of parameters or states, held to the table's own columns and to brute force."""

import itertools
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.core.architecture import HasParameterCount
from seqtheory.core.solver import Runtime
from seqtheory.engine import experiment, registry
from seqtheory.engine.plan import Request, plan

QUICK = {"horizon": 16, "effort": "fast"}
ONE_STEP = {"name": "gradient", "steps": 1, "length": 4}
ROUGH = {"name": "sampled_l2", "precision": 0.5}


def planned(architecture, target="power_law", horizon=16, **budget):
    """Each trial's budget, or the reason why it is declined."""
    ladders = plan(Request(target, architecture, budget, horizon=horizon), Runtime())
    return [ladder.declined or dict(job.budget) for ladder in ladders for job in ladder.jobs]


def widths(architecture, **budget):
    return [each["width"] for each in planned(architecture, **budget)]


def plugin(size, accepts=lambda width: True, limit=200, **axes):
    """An architecture of `size(width)` parameters and as many states."""

    class Gain(torch.nn.Module):
        def __init__(self, count):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(count))
            self.again = self.weight
            self.register_buffer("table", torch.ones(5))

        def forward(self, x):
            return x * self.weight[0]

    every_axis = {"width": st.Axis((2,), limit), **axes}

    @dataclass(frozen=True)
    class Own(st.Architecture):
        axes: ClassVar = every_axis

        def build(self, budget, signature):
            assert accepts(budget["width"]), "not that width"
            return Gain(size(budget["width"]))

        def carried_state(self, budget, signature):
            return st.State(size=size(budget["width"]))

    return Own()


def test_each_architecture_gets_its_largest_width(tmp_path):
    # A linear RNN has m^2 + 2m parameters, and a CNN of depth 4 has 4m^2 + 4m.
    results = st.sweep("power_law", ["linear_rnn", "linear_cnn"], parameters=[2, 24, 34, 35], out=tmp_path, **QUICK)
    ok, declined = (results.table[results.table.status == status] for status in ("ok", "declined"))
    found = ok[["architecture", "width", "parameters", "budget.parameters"]].to_numpy().tolist()
    assert found == [["linear_cnn", 2, 24, 35], ["linear_rnn", 4, 24, 34], ["linear_rnn", 5, 35, 35]]
    assert list(declined.reason) == [
        "no width fits budget.parameters=2: width 1, depth 4 has 8 parameters",
        "no width fits budget.parameters=2: width 1 has 3 parameters",
    ]
    assert st.sweep("power_law", "linear_rnn", width=[4, 5], out=tmp_path, **QUICK).reused == 2
    assert st.load(tmp_path).table.equals(results.table) and not st.verify(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n, e in registry.entries("architecture").items() if e.origin == "built-in"])
def test_the_count_is_the_tables(name):
    targets = {"sequence": "narma", "static": "cusp", "continuous": "continuous_power_law", "two_time": "reversal"}
    targets["mixer"] = st.targets.Mixer(np.tri(12))
    domain = registry.make("architecture", name).domains[0]
    target = "power_law" if name in ("linear_rnn", "linear_cnn") else targets[domain]
    solver = {"name": "auto", "steps": 1} if domain != "static" else {"name": "gradient", "steps": 1}
    options = {"solver": solver, "effort": "fast", "horizon": 16 if domain == "sequence" else None}
    held = {"linear_encoder_decoder": {"context": 2}, "encoder_decoder": {"context": 2}}.get(name, {})
    limit = 800 if name.startswith("mamba") else 200  # Their 16 states a channel leave no smaller model.
    (row,) = st.sweep(target, name, parameters=limit, **held, **options).rows
    (wider,) = st.sweep(target, name, width=row["width"] + 1, **held, **options).rows
    assert row["parameters"] <= limit < wider["parameters"]


def test_states_count_all_that_is_carried():
    assert [widths(name, states=[8, 17]) for name in ("gru", "lstm", "linear_rnn")] == [[8, 17], [4, 8], [8, 17]]
    assert widths("linear_cnn", states=[42, 43], depth=4) == [2, 3]  # one input, and 14 numbers a channel
    assert widths("tcn", states=30, depth=[2, 3]) == [4, 10]  # 3 and 7 numbers a channel
    assert widths(st.architectures.Transformer(span=4), states=60) == [5]  # 2 layers cache 3 keys and 3 values
    assert planned("lstm", states=1) == ["no width fits budget.states=1: width 1, depth 1 has 2 states"]
    assert "declares no state" in planned(st.architectures.Transformer(causal=False), states=8)[0]
    reason = planned("transformer", horizon="all", states=8)[0]
    assert "grows with the length" in reason and "horizon=64, or architecture.span" in reason
    assert "serves static targets" in planned("relu_network", parameters=100)[0]


def test_dense_attentions_state_is_its_cache_on_the_longest_horizon():
    # Two layers cache a key and a value for each earlier step: 4 x 16 numbers for each unit of width.
    assert [widths("transformer", horizon=17, states=limit) for limit in (191, 192)] == [[2], [3]]
    assert planned("transformer", horizon=17, states=63)[0].endswith("has 64 states on horizon 17")
    results = st.sweep("delay", "transformer", states=192, horizon=[5, 17], solver=ONE_STEP, norm=ROUGH)
    assert [(row["width"], row["states"]) for row in results.rows] == [(3, 48), (3, 192)]
    x = torch.linspace(0, 1, 200).numpy()
    recording = st.targets.Recording(x, x**2)
    (run,) = recording.segments("test")
    assert widths("transformer", target=recording, horizon=None, states=8 * (len(run.x) - 1)) == [2]


def test_each_formula_gives_the_built_modules_count():
    named = [registry.make("architecture", name) for name in registry.entries("architecture")]
    counted = [each for each in [*named, st.architectures.SSM(modes="complex")] if isinstance(each, HasParameterCount)]
    assert counted
    for architecture, width, other in itertools.product(counted, (1, 4, 5), (1, 3)):
        signature = st.Signature(2, 3, 4 if {"two_time", "mixer"} & {*architecture.domains} else None)
        budget = dict.fromkeys(architecture.axes, other) | {"width": width}
        weights = {name: t.numpy() for name, t in architecture.initial(budget, signature, 0).state_dict().items()}
        assert architecture.parameter_count(budget, signature) == architecture.count(budget, weights)


def test_a_linear_construction_by_parameters_loads_no_torch():
    sweep = "st.sweep('delay', ['linear_rnn', 'linear_cnn'], parameters=50, horizon=16, effort='fast')"
    subprocess.run(
        [sys.executable, "-c", f"import sys, seqtheory as st; {sweep}; assert 'torch' not in sys.modules"], check=True
    )


def test_both_limits_hold_at_once():
    assert widths("linear_rnn", parameters=[24, 1000], states=[2, 10]) == [2, 4, 10]


@pytest.mark.parametrize(
    ("size", "accepts"),
    [
        (lambda m: 3 * m, lambda m: m % 6 == 0),
        (lambda m: m, lambda m: m in (16, 32, 128)),
        (lambda m: m // 10 + 1, lambda m: True),
        (lambda m: m + 20 * (m % 4), lambda m: True),
        (lambda m: m, lambda m: m < 37),
    ],
    ids=["multiples", "far apart", "plateaus", "dips", "capped"],
)
@pytest.mark.parametrize("key", ["parameters", "states"])
def test_a_plugins_widths_against_brute_force(size, accepts, key):
    limits = [19, 50, 131]
    best = {max(m for m in range(1, 201) if accepts(m) and size(m) <= limit) for limit in limits}
    assert widths(plugin(size, accepts), **{key: limits}) == sorted(best)


def test_a_plugins_trial_is_the_same_either_way(tmp_path):
    options = {"solver": ONE_STEP, "norm": ROUGH, "horizon": 4, "out": tmp_path}
    (row,) = st.sweep("delay", plugin(lambda m: 3 * m), parameters=20, **options).rows
    assert (row["width"], row["parameters"], row["states"]) == (6, 18, 18)
    assert st.sweep("delay", plugin(lambda m: 3 * m), width=6, **options).reused == 1


def test_a_huge_limit_builds_nothing_huge():
    from seqtheory.core.problem import Problem
    from seqtheory.engine.widest import Widths

    problem = Problem(st.targets.Delay(), plugin(lambda m: m * m, limit=10**7), "l2", 16)
    assert Widths(problem, {}).widest({"parameters": 10**12}) == {"width": 10**6}  # 8 TB
    assert widths("linear_rnn", states=10**18) == [1024]


def test_a_plugins_own_axis_stays_an_axis(plugins):
    own = plugin(lambda m: m, states=st.Axis((1,), 64))
    assert planned(own, states=[3, 5]) == [{"width": 2, "states": 3}, {"width": 2, "states": 5}]
    assert planned([own, "gru"], width=4, states=3) == [{"width": 4, "states": 3}, {"width": 4, "depth": 1}]
    assert planned(own, states=3, parameters=7) == [{"width": 7, "states": 3}]
    (row,) = st.sweep("delay", own, states=3, solver=ONE_STEP, norm=ROUGH, horizon=4).rows
    assert row["states"] == 3


@pytest.mark.parametrize(
    ("architecture", "budget", "message"),
    [
        ("gru", {"parameters": 100, "width": 4}, "Give one of them"),
        ("gru", {"states": 0}, "budget.states=0: expected a whole number"),
        ("gru", {"parameters": []}, "empty list"),
        ("gru", {"parameter": 4}, "parameters"),
        (plugin(lambda m: m, lambda m: False), {"parameters": 9}, "refuses every width .* not that width"),
        ({"name": "shifted_linear_rnn", "delay": [1, 2]}, {"states": 9}, "give one delay"),
    ],
)
def test_bad_limits_are_refused(architecture, budget, message):
    with pytest.raises(st.InputError, match=message):
        planned(architecture, **budget)


def test_in_an_experiment_a_typed_size_replaces_the_width():
    def budget(own, typed):
        sweep = {"target": "delay", "architecture": ["tcn"], "budget": own}
        return experiment.requests({"sweeps": [sweep]}, {"budget": typed})[0].budget

    assert budget({"width": 4, "depth": 3}, {"parameters": 300}) == {"depth": 3, "parameters": 300}
    assert budget({"states": 8}, {"width": 2}) == {"width": 2}
    assert budget({"states": 8}, {"depth": 2}) == {"states": 8, "depth": 2}


def test_the_table_has_each_solver_setting():
    @dataclass(frozen=True)
    class Picks(st.Solver):
        rate: tuple[float, ...] = (0.1, 0.2)
        grid: tuple[int, ...] = (1, 2)
        options: dict | None = None

        def declines(self, problem):
            return None

        def solve(self, problem, jobs, runtime):
            weights = {name: torch.zeros(1, 1).double().numpy() for name in "WUC"}
            yield st.Solution(jobs[0], weights, {"rate": 0.2})

    row = st.sweep("delay", "linear_rnn", width=1, solver=Picks(options={"a": 1}), horizon=8).table.iloc[0]
    assert (row["solver.name"], row["solver.rate"], row["solver.grid"]) == ("picks", 0.2, "[1, 2]")
    assert json.loads(row["solver.options"]) == {"a": 1}
    table = st.sweep("delay", "gru", parameters=[1, 12], solver=ONE_STEP, norm=ROUGH, horizon=4).table
    assert table[["status", "solver.steps"]].to_csv(index=False).split()[1:] == ["declined,", "ok,1"]


@pytest.mark.parametrize("name", ["format_1", "format_2"])
def test_an_old_store_opens_with_the_new_columns(name, tmp_path):
    table = st.load(shutil.copytree(Path(__file__).parents[1] / "fixtures" / name, tmp_path / name)).table
    assert table.states.isna().all() and table[table.status == "ok"]["solver.name"].notna().all()


def test_a_rerun_fills_in_the_states(tmp_path):
    st.sweep("power_law", "linear_rnn", width=3, out=tmp_path, **QUICK)
    (path,) = tmp_path.glob("records/*.json")
    path.write_text(json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "states"}))
    again = st.sweep("power_law", "linear_rnn", width=3, out=tmp_path, **QUICK)
    assert again.reused == 1 and again.rows[0]["states"] == 3
