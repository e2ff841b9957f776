import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import seqtheory as st
from seqtheory.analysis.reservoirs import states
from seqtheory.core.errors import InputError
from seqtheory.core.laws import Uniform
from seqtheory.families.reservoirs.architectures.reservoir import Setting
from seqtheory.families.reservoirs.numerics.dynamics import Dynamics
from seqtheory.families.reservoirs.solvers.examples import Batch, Examples
from seqtheory.families.reservoirs.solvers.readouts import Run, fit_readouts
from seqtheory.families.reservoirs.solvers.ridge import Ridge, descend

ESN, Linear, Recording = st.architectures.ESN, st.architectures.LinearReservoir, st.targets.Recording
FIXED = ESN(radius=0.9, leak=0.6, input_scale=0.3, bias=0.2)


def narma(steps=1500):
    x, y = st.targets.NARMA().sample(np.random.default_rng(0), 1, steps)
    return x[0], y[0]


def only(target, architecture, **options):
    results = st.sweep(target, architecture, **options)
    (row,) = results.table.itertuples()
    return row, results.fitted(row.trial)


def test_states_and_readout_match_reservoirpy():
    nodes = pytest.importorskip("reservoirpy.nodes")
    x, y = narma()
    _, model = only(Recording(x, y, test_from=1200, warmup=0), FIXED, width=60, solver=Ridge(ridge=1e-3, washout=80))
    weights, (x_offset, x_scale, y_offset, y_scale) = model.weights, model.units
    peer = nodes.Reservoir(W=weights["W"], Win=weights["U"], bias=weights["b"], lr=0.6)
    peer.initialize(x)
    peer.state = {"out": weights["rest"]}
    h = peer.run((x - x_offset) / x_scale)
    np.testing.assert_allclose(states(model, x[None])[0], h, atol=1e-13)
    readout = nodes.Ridge(1e-3).fit(h[80:1200], (y[80:1200] - y_offset) / y_scale)
    np.testing.assert_allclose(weights["C"], readout.Wout.T, atol=1e-6)
    np.testing.assert_allclose(model.predict(x[None])[0], readout.run(h) * y_scale + y_offset, atol=1e-9)


def test_the_chosen_ridge_is_refitted_on_the_validation_rows():
    target = Recording(*narma())
    row, chosen = only(target, FIXED, width=20)
    np.testing.assert_allclose(
        chosen.weights["C"], only(target, FIXED, width=20, solver=Ridge(row.ridge))[1].weights["C"], rtol=1e-5
    )


def test_test_rows_are_never_seen():
    x, y = narma(600)
    spoiled = np.where(np.arange(600)[:, None] < 500, y, 7.0)
    one, other = (only(Recording(x, each, test_from=500), ESN(), width=10)[1] for each in (y, spoiled))
    assert all(np.array_equal(one.weights[name], other.weights[name]) for name in one.weights)


def test_a_trial_does_not_depend_on_its_ladder_and_seeds_differ():
    target = Recording(*narma(600))
    table = st.sweep(target, ESN(), width=[6, 12], seeds=[0, 1]).table
    assert only(target, ESN(), width=12, seeds=1)[0].error == table.error.iloc[-1]
    assert table.error.is_unique


def test_the_search_beats_its_start_and_leaves_fixed_settings_alone():
    searched, _ = only("volterra", ESN(bias=0.4), width=16, horizon=64)
    start, _ = only("volterra", ESN(leak=1, radius=0.8, input_scale=0.3, bias=0.4), width=16, horizon=64)
    assert searched.bias == 0.4 and searched.error < 0.5 * start.error


def test_descent_follows_a_valley():
    free = {key: Setting(0, tuple(range(6))) for key in "ab"}
    assert descend(free, lambda s: (s["a"] - s["b"]) ** 2 + 10 * (s["b"] - 4) ** 2) == {"a": 4, "b": 4}


@pytest.mark.parametrize(
    ("target", "architecture", "status", "proof"),
    [
        ("wiener", FIXED, "proven", "V3"),
        ("wiener", ESN(structure="gaussian", radius=0.9, leak=1, input_scale=1, bias=0.2), "observed", None),
        ("wiener", ESN(radius=4, leak=1, input_scale=0.01, bias=0), "fails", None),
        ("wiener", st.architectures.StateAffine(radius=0.9, input_scale=0.2), "proven", "V4"),
        ("exponential", st.architectures.StateAffine(radius=0.9, input_scale=0.2), "observed", None),
        ("wiener", Linear(structure="nilpotent", readout="linear"), "proven", "nilpotent"),
    ],
)
def test_the_echo_state_status_is_reported(target, architecture, status, proof):
    row, _ = only(target, architecture, width=30, horizon=64, solver=Ridge(rows=512))
    assert (row.echo_state, row.echo_state_proof, row.trained_parameters) == (status, proof, 31)


def test_one_linear_state_and_a_square_are_exact():
    target = st.targets.Wiener(st.targets.Exponential(0.8), "square")
    results = st.sweep(target, Linear(radius=0.8), width=1, solver=Ridge(rows=1024), seeds=range(4))
    errors = {results.fitted(row.trial).weights["W"].item(): row.error for row in results.table.itertuples()}
    assert errors[0.8] < 1e-11 < 0.1 < errors[-0.8]


@pytest.mark.parametrize("scale", [0, 1e-150, 1e150])
def test_the_error_scales_with_the_target(scale):
    def error(size):
        return only(st.targets.Volterra((0, size, size)), FIXED, width=8, horizon=64, solver=Ridge(rows=512))[0].error

    assert error(scale) == pytest.approx(scale * error(1), rel=1e-6, abs=0)


def test_the_inputs_units_do_not_matter():
    def error(size):
        target = st.targets.Volterra((0, 1 / size), law=Uniform(size, 3 * size))
        return only(target, FIXED, width=8, horizon=64, solver=Ridge(rows=512))[0].error

    assert error(1e-150) == pytest.approx(error(1e70), rel=1e-6)


def test_each_output_gets_its_own_ridge():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6, 100, 2))
    y = np.stack([np.roll(x[..., 0], 1, axis=1) * x[..., 1], rng.standard_normal((6, 100))], -1)
    target = Recording(x, y, warmup=5)
    row = st.sweep(target, Linear(structure="nilpotent"), width=12).table.iloc[0]
    assert row["rmse.0"] < 1e-10 and row["rmse.1"] < 1.05 * y[-1, 5:, 1].std()


def test_several_readouts_share_one_run(monkeypatch):
    results = st.sweep(Recording(*narma()), FIXED, width=10)
    (trial,) = results.table.trial
    problem, model, calls, blocks = results.problem(trial), results.fitted(trial), [], Dynamics.blocks
    monkeypatch.setattr(Dynamics, "blocks", lambda *arguments: calls.append(1) or blocks(*arguments))
    Ridge().refit(problem, model, [{}])
    alone = len(calls)
    same, *richer = Ridge().refit(problem, model, [{}, {"readout": "polynomial"}, {"readout": "neural"}])
    assert len(calls) == 2 * alone
    np.testing.assert_array_equal(same.weights["C"], model.weights["C"])
    x, y = narma()
    errors = [np.std(each.predict(x[None])[0, 100:] - y[100:]) for each in (same, *richer)]
    assert max(errors[1:]) < errors[0]
    with pytest.raises(InputError, match="radius"):
        Ridge().refit(problem, model, [{"radius": 0.5}])


def test_memory_does_not_grow_with_the_length():
    weights = only("narma", FIXED, width=20, horizon=64, solver=Ridge(rows=64))[1].weights
    run, peaks = Run(FIXED.dynamics(weights), weights["rest"], 100), []
    for steps in (100_000, 1_000_000):
        x = np.random.default_rng(0).uniform(0, 0.5, (1, steps, 1))
        examples = Examples([Batch(x, x, 0)], [Batch(x, x, steps // 2)], None, None)
        tracemalloc.start()
        fit_readouts(run, [(FIXED, {})], examples)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] <= 1.02 * peaks[0]


def test_torch_is_not_imported():
    code = "import sys, seqtheory as st; assert st.sweep('narma', 'esn', width=4).table.error[0] < 1; "
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)


def test_defaults_on_the_heat_exchanger(public_data):
    target = Recording(
        path=public_data / "exchanger.dat", inputs=1, outputs=2, validation_rows="2400:3000", test_from=3000
    )
    assert st.sweep(target, ESN(), width=100, seeds=[0, 1]).table.error.max() <= 0.19


def test_a_washout_drops_shorter_runs_and_may_not_drop_all():
    x, y = narma(400)
    target = Recording([x[:30], x], [y[:30], y], test_x=x, test_y=y)
    assert only(target, FIXED, width=4, solver=Ridge(washout=100))[0].error < y.std()
    for each in (target, "narma"):
        with pytest.raises(InputError, match="no training rows"):
            st.sweep(each, FIXED, solver=Ridge(washout=400))


def test_a_constant_input_gives_the_mean():
    y = np.random.default_rng(0).standard_normal(200)
    _, model = only(Recording(np.ones(200), y, warmup=0), FIXED, width=6, solver=Ridge(washout=0))
    np.testing.assert_allclose(model.predict(np.ones((1, 200, 1))), y[:160].mean(), atol=1e-9)


def test_overflow_beyond_the_training_range_is_reported_as_divergence():
    y = np.random.default_rng(0).standard_normal(300)
    x = np.where(np.arange(300) // 40 == 5, 1e6, y)
    assert st.sweep(Recording(x, y), "state_affine", width=6, effort="fast").table.status[0] == "diverged"


@pytest.mark.parametrize("is_searched", [False, True])
def test_ridge_reads_no_norm_and_the_effort_only_for_a_search(is_searched):
    esn = st.architectures.ESN(radius=None if is_searched else 0.8, leak=1, input_scale=0.5, bias=0.2)

    def reads(norm="l2", horizon=16, effort="fast"):
        return Ridge().reads(st.Problem(st.targets.Wiener(), esn, norm, horizon, effort), {"width": 4})

    assert reads(norm="sup") == reads() != reads(horizon=64)
    assert (reads(effort="tight") != reads()) == is_searched
    if not is_searched:
        options = {"solver": {"name": "ridge", "rows": 64}, "width": 4, "horizon": 16}
        both = [st.sweep("wiener", esn, effort=effort, **options) for effort in ("fast", "tight")]
        np.testing.assert_array_equal(*(each.fitted(each.table.trial[0]).weights["C"] for each in both))
