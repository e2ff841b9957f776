from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import seqtheory as st


@dataclass(frozen=True)
class MyRNNTarget(st.KernelTarget):
    scale: st.Positive = 1.0
    inner: st.KernelTarget = st.targets.Delay(3)

    def kernel(self, lags):
        return self.scale * self.inner.kernel(lags)


def test_names_and_labels():
    assert MyRNNTarget().label == "my_rnn_target"
    assert MyRNNTarget(2, st.targets.Delay(5)).label == "my_rnn_target(scale=2.0, inner=delay(lag=5))"


def test_equal_parameters_give_one_spec_and_defaults_are_in_it():
    assert MyRNNTarget(scale=np.int64(1)).spec == MyRNNTarget().spec
    assert MyRNNTarget().spec["parameters"]["inner"]["parameters"]["lag"] == 3


def test_an_array_is_copied_and_keyed_by_content():
    rho = np.arange(4)
    target = st.targets.Kernel(rho)
    rho[0] = 7
    assert target.spec == st.targets.Kernel([0.0, 1.0, 2.0, 3.0]).spec != st.targets.Kernel(rho).spec


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"scale": 0}, "scale=0"),
        ({"scale": np.nan}, "finite"),
        ({"scale": "x"}, "number"),
        ({"inner": 3}, "KernelTarget"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(st.InputError, match=message):
        MyRNNTarget(**parameters)


@pytest.mark.parametrize("law", [st.laws.Gaussian(2), st.laws.Uniform(1, 4)])
def test_declared_moments_are_those_of_the_draws(law):
    x = law.draw(np.random.default_rng(0), (100, 4000, 1))
    mean, deviation, kurtosis = law.iid_moments
    assert x.mean() == pytest.approx(mean, abs=0.02)
    assert (x.std(), np.mean(((x - mean) / deviation) ** 4)) == pytest.approx((deviation, kurtosis), rel=0.015)


def test_coloured_noise_is_stationary_from_its_first_step():
    x = st.laws.Coloured(0.9).draw(np.random.default_rng(0), (40000, 6, 1))[..., 0]
    np.testing.assert_allclose(np.cov(x.T)[0], 0.9 ** np.arange(6), atol=0.03)


def test_a_signature_unpacks_and_can_be_a_parameter(plugins, cli):
    @dataclass(frozen=True)
    class Squares(st.Filter):
        signature: st.Signature = st.Signature(2, 2)
        law = st.laws.Gaussian()

        def respond(self, x):
            return x**2

    inputs, outputs, steps = Squares().signature
    assert (inputs, outputs, steps) == (2, 2, None)
    plugins(SimpleNamespace(seqtheory_targets=st.hookimpl(lambda: [Squares])))
    quick = "budget.width=2", "horizon=8", "effort=fast", "logger=none", "report=false"
    assert cli("target=squares", "architecture=esn", *quick, "out=a").status == 0
    assert st.verify("a") == []
