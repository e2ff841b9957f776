import math

import numpy as np
import pytest
from scipy import linalg

import seqtheory as st
from seqtheory.analysis.curves import curves
from seqtheory.analysis.profile import long_preview, profile, profile_of_preview
from seqtheory.core.errors import InputError
from seqtheory.report.compose import _preview
from seqtheory.report.portrait import target_chart


def test_the_spectra_against_dense_matrices():
    taps = np.random.default_rng(0).standard_normal(63)
    found = profile(taps)
    assert found.memory == pytest.approx(np.abs(taps))
    assert found.hankel == pytest.approx(linalg.svdvals(linalg.hankel(taps[:32], taps[31:])))
    assert found.temporal == pytest.approx(linalg.svdvals(np.tril(linalg.toeplitz(taps))))


def test_the_first_hosvd_values_need_not_be_equal():
    assert profile([1, 0, 0, 1, 0, 0, 0, 0]).hosvd[-1] == pytest.approx([math.sqrt(2), 1, 1, 1, 1, 0])


def test_c1_of_a_rank_one_kernel_is_its_norm_and_grows_with_a_faster_decay():
    assert profile(0.9 ** np.arange(8)).complexity() == pytest.approx(np.linalg.norm(0.9 ** np.arange(8)))
    assert profile([1, 0, 0, 1]).complexity(lambda s: 10.0**-s) == pytest.approx(100)


def test_train_ranks():
    assert profile(st.targets.TensorTrain(depth=6, rank=3), horizon=64).train_ranks() == [2, 3, 3, 3, 2]
    assert max(profile(np.cos(0.7 * np.arange(1000))).train_ranks()) == 2


@pytest.mark.parametrize("taps", [np.zeros(5), np.ones(1), 1e150 * np.ones((9, 2, 3)), 1e-150 * np.arange(3000)])
def test_any_kernel_gives_finite_panels(taps):
    panels = profile(taps).panels()
    assert len(panels) == 5 and all(np.isfinite(series.y).all() for panel in panels for series in panel.series)


@pytest.mark.parametrize("horizon", ["all", 70_001])
def test_a_late_echo_is_read(horizon):
    preview = long_preview(st.targets.Echoes([0, 70_000], [0.1, 1]), horizon)
    assert preview["kernel"][70_000] == 1 and preview["rest"] == 0


def test_what_is_too_late_to_read_is_stated(monkeypatch):
    monkeypatch.setattr("seqtheory.analysis.profile.MAX_ENTRIES", 64)
    for horizon in ("all", 70_001):
        found = profile(st.targets.Echoes([0, 100, 70_000], [0.6, 0.48, 0.64]), horizon)
        assert (found.lags, found.left_out) == (64, pytest.approx(0.8))
    results = st.sweep(st.targets.Delay(70_000), "linear_cnn", width=1, depth=1, effort="fast")
    preview = _preview(results, results.rows[0]["trial"], curves(results)[0].task)
    assert "read 64 lags, and leave out up to 100.0%" in target_chart("", preview).caption
    assert profile(np.ones(64)).caveat == ""


def test_a_two_time_kernel_has_only_a_temporal_spectrum():
    (panel,) = profile_of_preview({"matrix": np.diag([1.0, 3.0])}).panels()
    assert panel.series[0].y == [3, 1]


def test_a_target_that_is_no_filter_is_refused():
    with pytest.raises(InputError, match="no profile"):
        profile(st.targets.Parity())
