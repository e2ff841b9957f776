import math

import mpmath
import numpy as np
import pytest

import seqtheory as st
from seqtheory.numerics.tap_norms import tap_norm

T = st.targets
FADING = [
    T.Exponential(-0.95),
    T.Exponential(0.0),
    T.ExponentialSum(),
    T.DampedOscillation(phase=1.0),
    T.DampedOscillation(frequency=math.pi),
    T.Kink(),
    T.Airy(),
    T.Delay(),
    T.Echoes(),
    T.TensorTrain(depth=6, inputs=2, outputs=3),
    T.Multichannel(T.Kink(), inputs=3),
    T.PowerLaw(8.0, rate=0.5),
]


def test_reference_tails(reference):
    assert T.PowerLaw().tail(64, 1) == (reference("T1.power.l1"),) * 2
    assert T.PowerLaw().tail(64, 2) == (reference("T1.power.l2"),) * 2
    assert T.Exponential().tail(8, 1) == (reference("T1.geometric.l1"),) * 2
    assert T.Exponential().tail(8, 2) == (reference("T1.geometric.l2"),) * 2


def test_reference_tail_that_is_slow_in_depth(reference):
    """rho(2^k) = 1/(k+1): the echoes up to 2^21 are a target, and the later ones add trigamma(23)."""
    echoes = T.Echoes(lags=[2**k for k in range(22)], gains=[1 / (k + 1) for k in range(22)])
    assert math.sqrt(echoes.tail(2**10, 2)[0] ** 2 + mpmath.psi(1, 23)) == reference("T1.slow.l2")


@pytest.mark.parametrize("target", FADING, ids=lambda target: target.label)
@pytest.mark.parametrize("p", [1, 2])
def test_tails_enclose_the_plain_sum_tightly(target, p):
    taps = target.taps(5000)
    for start in (0, 7, 20, 33, 150):
        under, over = target.tail(start, p)
        plain = tap_norm(taps[start:], p)
        assert plain * (1 - 1e-6) <= under <= plain * (1 + 1e-9)
        assert plain * (1 - 1e-9) <= over <= plain * (1 + 1e-6)


@pytest.mark.parametrize("exponent", [0.6, 1.0, 1.1, 1.5, 4.0, 16.0])
@pytest.mark.parametrize("rate", [1e-3, 1.0])
def test_a_power_law_is_its_expansion_within_the_remainder(exponent, rate):
    target = T.PowerLaw(exponent, rate)
    expansion = target.expansion(10, 2010)
    remainder = target.taps(2010)[10:] - expansion.modes.at(np.arange(2000))
    for p in (1, 2):
        size = tap_norm(target.taps(2010)[10:], p)
        assert tap_norm(remainder, p) <= expansion.remainder(p) + 2e-14 * size
        assert expansion.remainder(p) <= 1e-12 * size


def test_the_remainder_counts_the_slow_modes_that_are_left_out():
    target = T.PowerLaw(1.01)
    expansion = target.expansion(0, math.inf)
    missing = target.tail(0, 1)[0] - expansion.modes.sizes(1).sum()
    assert missing > 1
    assert expansion.l1 == pytest.approx(missing, rel=1e-9)


def test_the_step_of_the_expansion_keeps_the_aliasing_below_1e_16():
    for q in (1e-3, 0.1, 0.5, 1, 1.5, 2, 3, 5, 8, 12, 16):
        rates = T.PowerLaw(q).expansion(0, 100).modes.rates
        step = math.log(rates[0] / rates[1])
        aliasing = 2 * sum(abs(mpmath.gamma(q + 2j * math.pi * n / step)) for n in (1, 2, 3)) / mpmath.gamma(q)
        fast = mpmath.gammainc(q, rates[0], regularized=True)
        assert aliasing + fast < 1e-16


def test_closed_forms():
    s = np.arange(200)
    assert T.ExponentialSum().taps(200).ravel() == pytest.approx(
        sum((-0.8) ** k * np.exp(-s / 1.8**k) for k in range(8))
    )
    assert T.Airy().taps(200)[[0, 64, 90], 0, 0] == pytest.approx([float(mpmath.airyai(x)) for x in (-8, 0, 3.25)])
    assert T.PowerLaw(1.1, rate=0.1).taps(200).ravel() == pytest.approx((1 + 0.1 * s) ** -1.1)
    assert T.Echoes(lags=(2, 0, 2), gains=(1, 5, 2)).taps(4).ravel().tolist() == [5, 0, 3, 0]


def test_a_tensor_train_has_its_rank_and_follows_its_seed():
    taps = T.TensorTrain(depth=8, rank=3).taps(256)
    assert [np.linalg.matrix_rank(taps.reshape(-1, 2**k)) for k in range(1, 8)] == [2, 3, 3, 3, 3, 3, 2]
    assert np.array_equal(taps, T.TensorTrain(depth=8, rank=3).taps(256))
    assert not np.allclose(taps, T.TensorTrain(depth=8, rank=3, seed=1).taps(256))


def test_later_lags_of_an_array_are_unknown_unless_declared_zero():
    assert T.Kernel([3.0, 4.0]).horizon(None, "l2") == 2
    assert T.Kernel([3.0, 4.0]).tail(0, 2) == (5, math.inf)
    with pytest.raises(st.InputError, match="Only 2 lags"):
        T.Kernel([3.0, 4.0]).taps(3)
    assert T.Kernel([3.0, 4.0], zero_tail=True).horizon(None, "l2") == "all"
    assert T.Kernel([3.0, 4.0], zero_tail=True).taps(3).ravel().tolist() == [3, 4, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Kernel(np.ones((5, 2))), "expected .lags,. or"),
        (lambda: T.Kernel([]), "none of them 0"),
        (lambda: T.Kernel([1, np.nan]), "NaN"),
        (lambda: T.Kernel(np.zeros(2**22 + 1)), "past the limit"),
        (lambda: T.Delay(10**9), "less than"),
        (lambda: T.Echoes(lags=(1, 2)), "as many gains"),
        (lambda: T.ExponentialSum(weights=(1,)), "as many timescales"),
        (lambda: T.TensorTrain(depth=22, inputs=16), "past the limit"),
        (lambda: T.Multichannel(T.TensorTrain(inputs=2)), "one input and one output"),
        (lambda: T.PowerLaw(1.0).horizon("all", "l1"), "not summable"),
        (lambda: T.Exponential(1.0).horizon("all", "l2"), "not summable"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(st.InputError, match=message):
        make()
