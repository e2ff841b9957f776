import numpy as np
import pytest

import seqtheory as st

LAGS = np.arange(200)
NOISE = 0.05


def record(taps, rows=1500, shape=lambda v: v):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows + 200)
    return st.targets.Recording(x[200:] + 4, shape(np.convolve(x, taps)[200:-199]) + 70 + NOISE * rng.normal(size=rows))


def errors(recording, architecture, **budget):
    return st.sweep(recording, architecture, **budget).table.error.to_numpy()


@pytest.mark.parametrize("architecture", ["linear_rnn", "shifted_linear_rnn"])
def test_two_states_reach_the_noise_and_one_does_not(architecture):
    one, two = errors(record(0.8**LAGS * np.sin(0.7 * LAGS + 1)), architecture, width=[1, 2])
    assert one > 5 * NOISE and two < 1.15 * NOISE


def test_a_cnn_of_two_channels_holds_two_echoes():
    one, two = errors(record((LAGS == 3) - 0.6 * (LAGS == 44)), "linear_cnn", width=[1, 2], depth=6)
    assert one > 5 * NOISE and two < 1.15 * NOISE


@pytest.mark.parametrize("shape", [np.tanh, np.square])
def test_a_network_learns_what_no_linear_model_can(shape):
    recording = record(0.6**LAGS * 0.8, shape=shape)
    assert errors(recording, "state_space_network", width=2)[0] < 1.6 * NOISE
    assert errors(recording, "shifted_linear_rnn", width=2)[0] > 3 * NOISE


def test_a_fit_does_not_depend_on_its_ladder():
    recording = record(0.8**LAGS + 0.5**LAGS, 400)
    for architecture in "linear_rnn", "state_space_network":
        assert errors(recording, architecture, width=[1, 3])[1] == errors(recording, architecture, width=3)[0]


def test_the_module_is_the_compiled_run():
    import torch

    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    architecture = st.architectures.StateSpaceNetwork(delay=(0, 3))
    results = st.sweep(
        st.targets.Recording(x, np.tanh(x) + 5), architecture, width=2, neurons=2, members=2, effort="fast"
    )
    (trial,) = results.records
    assert results.model(trial)(torch.tensor(x[None])).detach().numpy() == pytest.approx(
        results.fitted(trial).predict(x[None])
    )


def test_limits_are_refused_before_any_work():
    with pytest.raises(st.InputError, match="at most 32 states"):
        st.sweep(record(0.5**LAGS), "linear_rnn", width=64)
    with pytest.raises(st.InputError, match="one for each"):
        st.sweep(record(0.5**LAGS), st.architectures.ShiftedLinearRNN(delay=(1, 2)))


@pytest.mark.parametrize("architecture", ["linear_rnn", "shifted_linear_rnn"])
def test_the_effort_is_read_only_where_it_thins_the_rows(architecture):
    short, long = record(0.5**LAGS, 300), record(0.5**LAGS, 12_000)
    fast, tight = (st.sweep(short, architecture, width=1, effort=effort) for effort in ("fast", "tight"))
    assert fast.table.error[0] == tight.table.error[0]
    solver = {"linear_rnn": st.solvers.IdentifiedRNN, "shifted_linear_rnn": st.solvers.IdentifiedShiftedRNN}
    reads = solver[architecture]().reads
    for recording, is_same in (short, True), (long, False):
        first, second = (st.Problem(recording, None, "l2", None, effort) for effort in ("fast", "tight"))
        assert (reads(first, {"width": 1}) == reads(second, {"width": 1})) == is_same


def test_a_network_reads_its_starts_and_a_cnn_its_construction():
    fast, tight = (st.Problem(record(0.5**LAGS, 300), None, "l2", None, effort) for effort in ("fast", "tight"))
    budget, network = {"width": 2, "neurons": 4, "members": 1}, st.solvers.IdentifiedNetwork()
    assert network.reads(fast, budget) != network.reads(tight, budget)
    assert st.solvers.TrainDecomposition() in st.solvers.IdentifiedCNN().reads(fast, {"width": 1, "depth": 2}).values()


def test_the_state_counts_the_members_and_the_delay_lines():
    budget, signature = {"width": 3, "neurons": 4, "members": 2}, st.Signature(2, 1)
    network = st.architectures.StateSpaceNetwork(delay=(0, 5)).carried_state(budget, signature)
    assert network == st.State(size=11, continuous=True, span=6, buffered=5, readout=16)
    linear = st.architectures.ShiftedLinearRNN(delay=2).carried_state({"width": 3}, signature)
    assert linear == st.State(size=7, continuous=True, affine=True, span=3, buffered=4, readout=5)
