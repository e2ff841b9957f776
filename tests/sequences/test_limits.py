"""Within its limits a target is planned in little memory, or refused with the limit named."""

import tracemalloc

import numpy as np
import pytest

import seqtheory as st
from seqtheory.core.solver import Runtime
from seqtheory.engine.plan import Request, plan

T = st.targets
WIDE = T.Multichannel(inputs=128, outputs=128)


@pytest.fixture(autouse=True)
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


@pytest.mark.parametrize("architecture", ["linear_rnn", "linear_cnn", "esn"])
@pytest.mark.parametrize(
    ("target", "horizon"),
    [(WIDE, None), (WIDE, "all"), (WIDE, 2049), (T.TensorTrain(2, 2, 128, 128), 2**22), (T.Wiener(WIDE), 2**16)],
)
def test_too_many_taps_are_refused(target, horizon, architecture):
    with pytest.raises(st.InputError, match=r"limit of 33,554,432 .* at most 2,048"):
        plan(Request(target, architecture, horizon=horizon), Runtime())


def test_a_short_memory_keeps_all_lags_at_any_width():
    assert T.Multichannel(T.Exponential(0.5), 256, 256).horizon(None, "l2") == "all"


def test_a_preview_is_cut_short_only_where_it_would_be_large():
    assert WIDE.preview("all")["kernel"].shape == (256, 128, 128)
    narrow = T.Multichannel()
    np.testing.assert_array_equal(narrow.preview("all")["kernel"], st.KernelTarget.preview(narrow, "all")["kernel"])


def test_no_reader_gets_more_taps_than_the_limit():
    with pytest.raises(st.InputError, match="limit of 33,554,432"):
        WIDE.taps(2**20)


def test_a_cnn_is_no_deeper_than_its_window_allows():
    target = T.Multichannel(T.PowerLaw(2), 32, 32)
    assert st.architectures.LinearCNN().ladder("depth", target, "all") == (16,)
    with pytest.raises(st.InputError, match="depth of at most 16"):
        plan(Request(target, "linear_cnn", {"depth": 17}), Runtime())


def test_a_ring_that_takes_minutes_for_one_run_is_refused():
    with pytest.raises(st.InputError, match="limit of 131,072"):
        T.Lorenz96(sites=1024, forcing=16, step=100)


def test_a_long_volterra_kernel_responds_block_by_block():
    rng = np.random.default_rng(0)
    kernel, x = rng.standard_normal(4096), rng.standard_normal(8192)
    y = T.VolterraKernels((0.0, kernel)).respond(x[None, :, None])
    np.testing.assert_allclose(y.ravel(), np.convolve(kernel, x)[:8192], atol=1e-10)
