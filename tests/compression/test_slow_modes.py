import numpy as np
import pytest

import seqtheory as st


def test_a_float32_layer_reports_the_rounding_of_a_mode_that_lives_long():
    pole, lags = 1 - 2e-5, 2**20
    result = st.compress(poles=[pole], residues=[1.0], states=1, dtype="float32")
    true = np.linalg.norm(result.layer.kernel(lags).detach().numpy()[0] - pole ** np.arange(lags))
    assert true / 1.5 <= result.error <= 3 * true


@pytest.mark.parametrize(
    ("budget", "scope"), [("states", "these states in each"), ("total_states", "every split of 2")]
)
def test_the_printed_bound_says_what_it_holds_for(budget, scope):
    assert scope in repr(st.compress(np.random.default_rng(0).standard_normal((2, 16)), **{budget: 2}))
