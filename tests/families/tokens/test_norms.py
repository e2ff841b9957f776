from dataclasses import dataclass

import numpy as np
import pytest
import scipy

import seqtheory as st
from seqtheory.engine.execute import require_consistent
from seqtheory.families.tokens.numerics.intervals import binomial_interval, upper_limit


def measured(task, predict, length=None, norm=None):
    @dataclass(frozen=True)
    class Planted(st.Architecture):
        def build(self, budget, signature):
            raise NotImplementedError

        def predict(self, budget, signature, weights, x):
            return predict(x)

    problem = st.Problem(task, Planted(), task.default_norm, length or task.usual_length)
    return (norm or st.norms.ErrorRate(steps=2**14)).measure(problem, problem.model({}, {}))


def parity(x):
    return np.eye(2)[x[..., 1].cumsum(axis=1).astype(int) % 2]


def bounded(value):
    return {"planted": {"value": value, "side": "lower", "source": "N2"}}


def test_no_mistakes_seen_is_no_violation_of_a_small_bound_but_refutes_a_large_one():
    result = measured(st.targets.Parity(), parity)
    assert (result.error, result.low, result.details["sequences"]) == (0, 0, 1024)
    assert result.details["error_high"] == pytest.approx(1 - 0.025 ** (1 / 1024))
    assert result.details["constant_error"] == pytest.approx(0.5, abs=0.01)
    require_consistent(bounded(1 - 1e-9 ** (1 / 1024)), result)
    with pytest.raises(st.BoundViolation):
        require_consistent(bounded(0.025), result)


def test_mistakes_that_come_together_count_as_one():
    whole = measured(st.targets.Parity(), lambda x: parity(x) * (2 * x[:, :1, :1] - 1))
    apart = measured(st.targets.Parity(), lambda x: parity(x) * (2 * x[..., :1] - 1))
    assert whole.se == pytest.approx(0.5 / np.sqrt(1024), rel=0.01)
    assert apart.se == pytest.approx(0.5 / np.sqrt(1024 * 16), rel=0.1)
    assert whole.details["sequence_error"] == whole.error
    assert apart.ceiling < 0.55 < whole.ceiling < 0.65


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_output_that_is_no_number_is_wrong(value):
    assert measured(st.targets.Parity(), lambda x: np.where(parity(x), value, 0)).error == 1


def test_of_equal_outputs_the_first_counts():
    assert measured(st.targets.Parity(), lambda x: parity(x) * [0, 1]).error == 0
    assert measured(st.targets.Parity(), np.zeros_like).error == pytest.approx(0.5, abs=0.02)


def test_only_the_scored_steps_count():
    task = st.targets.Parity(scored="last")
    assert measured(task, lambda x: np.where(np.arange(16)[:, None] < 15, np.nan, parity(x))).error == 0


def test_a_model_that_reads_the_answer_ahead_is_caught():
    with pytest.raises(ValueError, match="declared causal"):
        measured(st.targets.TokenCopy(), lambda x: np.roll(x, -1, axis=1)[..., :26])
    with pytest.raises(ValueError, match="declared causal"):
        measured(st.targets.Parity(scored="last"), lambda x: np.roll(x, -1, axis=1))
    table = st.sweep(["token_copy", "value_recall"], st.architectures.Transformer(causal=False), width=4).table
    assert (table.status == "declined").all() and table.reason.str.contains("causal").all()


def test_the_l2_of_value_recall_is_that_of_the_queries():
    task = st.targets.ValueRecall(pairs=4, dimension=3)
    result = measured(task, lambda x: 9 * x[..., 4:7], norm=st.norms.ScoredL2())
    assert abs(result.error - np.sqrt(3)) < 3 * result.se
    assert result.se == pytest.approx(np.sqrt(0.5 / (4 * 2048)), rel=0.1)


@pytest.mark.parametrize("mistakes", [0, 3, 100, 200])
def test_with_one_answer_in_a_sequence_the_interval_is_clopper_and_pearsons(mistakes):
    interval = binomial_interval((np.arange(200) < mistakes).astype(int), np.ones(200, int), 0.95)
    assert interval == pytest.approx(tuple(scipy.stats.binomtest(mistakes, 200).proportion_ci()), abs=1e-9)


@pytest.mark.parametrize("spread", [0.02, 0.5, 50])
def test_the_intervals_cover_however_the_answers_depend_on_each_other(spread):
    rng, covered, exceeded = np.random.default_rng(0), 0, 0
    for _ in range(200):
        scored = rng.integers(1, 17, 200)
        wrong = rng.binomial(scored, rng.beta(spread, 9 * spread, 200))
        low, high = binomial_interval(wrong, scored, 0.95)
        covered += low <= 0.1 <= high
        exceeded += upper_limit(wrong, scored, 16, 0.05) < 0.1
    assert covered >= 182 and exceeded <= 10


def test_one_mistake_gives_no_lower_upper_end_than_none():
    scored, wrong = np.full(512, 512), np.zeros(512, int)
    _, faultless = binomial_interval(wrong, scored, 0.95)
    wrong[0] = 1
    assert binomial_interval(wrong, scored, 0.95)[1] >= faultless * (1 - 1e-12)
