import numpy as np
import pytest

import seqtheory as st
from seqtheory.numerics.tensor_train import contract, tt_svd

CNN = st.architectures.LinearCNN()


def errors(target, **options):
    return st.sweep(target, CNN, **options).table.error.to_numpy(float)


@pytest.mark.parametrize("lags", [1, 5, 16, 21])
def test_a_tap_is_the_product_over_the_digits_of_its_lag(lags):
    rng = np.random.default_rng(0)
    layers = [rng.standard_normal(shape) for shape in [(2, 4, 3), (2, 4, 4), (2, 4, 4), (2, 2, 4)]]
    taps = [np.linalg.multi_dot([layers[k][s >> k & 1] for k in (3, 2, 1, 0)]) * (s < 16) for s in range(lags)]
    weights = {f"layers.{k}": layer for k, layer in enumerate(layers)}
    assert CNN.kernel({"width": 4, "depth": 4}, weights, lags) == pytest.approx(np.array(taps))


def test_tt_svd_agrees_with_tensorly():
    tensorly = pytest.importorskip("tensorly")
    taps = np.random.default_rng(0).standard_normal(256)
    theirs = tensorly.decomposition.tensor_train(taps.reshape([2] * 8).T, [1, *[3] * 7, 1]).to_tensor().T.ravel()
    assert contract(tt_svd(taps[:, None, None], 3), 256).ravel() == pytest.approx(theirs)


@pytest.mark.parametrize(
    ("target", "horizon", "depth"),
    [(st.targets.PowerLaw(), 1024, 10), (st.targets.PowerLaw(), 1025, 11), (st.targets.PowerLaw(), 1, 1),
     (st.targets.PowerLaw(), "all", 16), (st.targets.Delay(32), "all", 6), (st.targets.Exponential(0.9), "all", 8)],
)  # fmt: skip
def test_the_default_depth_covers_the_kernel(target, horizon, depth):
    assert CNN.ladder("depth", target, horizon) == (depth,)


def test_a_tensor_train_is_exact_at_its_rank():
    below, exact = errors(st.targets.TensorTrain(depth=7, rank=3, inputs=2, outputs=2), width=[2, 3], effort="fast")
    assert below > 0.1 and exact < 1e-13


@pytest.mark.parametrize(("lags", "depth"), [(37, 6), (513, 10), (700, 10), (100, 22)])
def test_a_horizon_inside_the_window_costs_no_width(lags, depth):
    s = np.arange(lags)
    target = st.targets.Kernel(0.99**s * np.cos(0.3 * s) + 0.9**s)
    assert errors(target, width=3, depth=depth, effort="fast") < 1e-12


def test_layers_past_the_horizon_limit_the_rank_of_the_outputs():
    table = st.sweep(st.targets.Kernel(np.diag([3.0, 2.0, 1.0])[None]), CNN, width=[1, 2, 3], depth=4).table
    assert table.error.tolist() == pytest.approx([5**0.5, 1, 0]) == table.lower.tolist()


@pytest.mark.parametrize("norm", ["l1", "l2", "hinf"])
@pytest.mark.parametrize("effort", ["fast", "standard"])
def test_the_error_never_rises_and_ignores_the_ladder(norm, effort):
    rng = np.random.default_rng(3)
    target = st.targets.Kernel(rng.standard_normal(50) * (rng.random(50) < 0.4))
    ladder = errors(target, width=range(1, 10), norm=norm, effort=effort)
    assert np.diff(ladder).max() < 1e-12
    assert errors(target, width=4, norm=norm, effort=effort) == ladder[3]


@pytest.mark.parametrize(("norm", "gain"), [("l2", 0.995), ("l1", 0.85), ("hinf", 0.6)])
def test_more_effort_lowers_the_named_norm(norm, gain):
    fast, standard, tight = (
        errors(st.targets.Airy(), width=3 if norm != "l2" else 1, norm=norm, horizon=256, effort=effort)[0]
        for effort in ("fast", "standard", "tight")
    )
    assert tight <= standard < gain * fast


def test_an_l1_fit_ignores_an_outlier():
    taps = 0.95 ** np.arange(64) + 0.3 * (np.arange(64) == 9)
    assert errors(st.targets.Kernel(taps), width=1, norm="l1", effort="tight") == pytest.approx(0.3, rel=1e-3)


def test_a_room_response_at_full_width(public_data):
    table = st.sweep(st.targets.KernelFile(public_data / "rir_clap.wav"), CNN, width=128).table
    assert table.depth[0] == 16 and table.error[0] < 1.05 * table.lower[0]


def test_each_architecture_wins_on_its_own_target():
    table = st.experiment("rnn_vs_cnn").table
    for target, winner in {"exponential_sum": "linear_rnn", "tensor_train": "linear_cnn"}.items():
        rows = table[table.target == target]
        won, lost = rows[rows.architecture == winner], rows[rows.architecture != winner]
        assert won[won.error < 1e-9].parameters.min() < lost.parameters.max() and lost.lower.min() > 1e-7
