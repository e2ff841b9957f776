import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from seqtheory.numerics.systems.modes import Modes
from seqtheory.numerics.tap_norms import spectral_norms, tap_norm
from seqtheory.sequences.numerics.peak_gain import peak_gain


def polished_peak(taps):
    def gain(frequency):
        return np.linalg.norm(np.tensordot(np.exp(-1j * frequency * np.arange(len(taps))), taps, 1), 2)

    step = 2 * np.pi / 2**13
    best = np.argsort(np.linalg.norm(np.fft.rfft(taps, 2**13, axis=0), 2, axis=(1, 2)))[-6:] * step
    return max(-minimize_scalar(lambda x, w=w: -gain(w + x * step), bounds=(-1, 1)).fun for w in best)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 1, 1), (33, 1, 1), (200, 1, 1), (50, 1, 3), (40, 2, 2), (17, 4, 3)])
def test_taps_against_a_local_search(shape):
    taps = np.random.default_rng(0).standard_normal(shape)
    low, high = peak_gain(taps)
    assert low * (1 - 1e-12) <= polished_peak(taps) <= high * (1 + 1e-12) <= low * (1 + 1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_modes_against_their_taps(seed):
    rng = np.random.default_rng(seed)
    rates = rng.uniform(0.05, 1, 3) + 1j * rng.uniform(0, np.pi, 3)
    residues = rng.standard_normal((3, 2, 2)) + 1j * rng.standard_normal((3, 2, 2))
    modes = Modes(np.r_[rates, rates.conj()], np.r_[residues, residues.conj()])
    head, later = rng.standard_normal((1 + 7 * seed, 2, 2)), modes.at(np.arange(700))
    low, high = peak_gain(head, modes)
    assert low * (1 - 1e-11) <= polished_peak(np.r_[head, later]) <= high * (1 + 1e-11) <= low * (1 + 1e-8)
    for p in (1, 2):
        low, high = modes.norm(p, stop=30 + 100 * seed)
        assert low * (1 - 1e-11) <= tap_norm(later[: 30 + 100 * seed], p) <= high * (1 + 1e-11) <= low * (1 + 1e-6)


def test_an_all_pass_filter_has_gain_one():
    a = 0.99
    taps = np.r_[-a, (1 - a**2) * a ** np.arange(4000)][:, None, None]
    assert peak_gain(taps) == pytest.approx((1, 1), rel=1e-8)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (3, 1), (2, 5), (4, 2), (3, 3)])
def test_spectral_norms(shape):
    rng = np.random.default_rng(0)
    matrices = rng.standard_normal((9, *shape)) + 1j * rng.standard_normal((9, *shape))
    for scale in (1e-200, 1, 1e200):
        assert spectral_norms(scale * matrices) / scale == pytest.approx(np.linalg.norm(matrices, 2, axis=(1, 2)))


def test_a_flat_gain_past_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setattr("seqtheory.sequences.numerics.peak_gain._MAX_ENTRIES", 1000)
    with pytest.raises(MemoryError, match="over 1,000 numbers"):
        peak_gain(np.append(1.0, np.full(255, 1e-8))[:, None, None])
