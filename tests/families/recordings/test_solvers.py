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
