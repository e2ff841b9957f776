import math

import numpy as np
import pytest
import torch
from torch import nn

import seqtheory as st
from seqtheory.analysis.states import states_needed
from seqtheory.sequences import black_box

FAST = {"horizon": 16, "effort": "fast"}


class Delayed(nn.Module):
    """Its error at m affine states is sqrt((1 - m / 4) / 3), under uniform inputs."""

    def forward(self, x):
        return nn.functional.pad(x, (0, 0, 4, 0))[:, :-4] @ torch.ones(1, 1, dtype=x.dtype)


@pytest.fixture(autouse=True)
def steady_clock(monkeypatch):
    """The size of the grids follows the time that the target takes."""
    monkeypatch.setattr(black_box, "SLOW_STEP", math.inf)


@pytest.mark.parametrize(("error", "needed"), [(1.01, 0), (0.9, 1), (0.8, 2), (0.6, 3), (0.01, 4)])
def test_a_delay_needs_what_its_closed_form_says(error, needed):
    found = states_needed(st.targets.Delay(4), error, **FAST)
    assert (found.at_least, found.confidence) == (needed, 1)
    assert ("(proven)" if needed else "rules out no size") in str(found)


def test_a_convolution_before_the_state_holds_part_of_the_delay():
    assert states_needed(st.targets.Delay(4), 0.01, span=3, **FAST).at_least == 2


def test_a_black_box_needs_its_true_number_of_states_and_no_more():
    found = states_needed(Delayed(), 0.01, **FAST)
    assert (found.at_least, found.confidence) == (4, 1 - 1e-6)
    ratios = [found.lower[m] / math.sqrt((1 - m / 4) / 3) for m in range(4)]
    assert 1 / 3 < min(ratios) <= max(ratios) < 1
    assert "at least 4 (confidence 99.9999%)" in str(found) and "nothing at the size 4" in str(found)


@pytest.mark.slow
def test_a_student_closes_the_bracket():
    found = states_needed(st.targets.ExponentialSum(), 1e-2, construct=True, **FAST)
    assert found.at_least <= found.suffices == found.student.budget["width"] <= 2 * found.at_least
    assert found.students[found.suffices] <= 1e-2 and "on the test sample" in str(found)


def test_the_profile_of_a_module_shows_its_memory_and_its_bounds():
    found = st.profile(Delayed(), 16)
    assert found.forgetting.lags() == 5 and list(found.lower) == [0, 1, 2]
    assert found.memory[:5] == pytest.approx(np.full(5, math.sqrt(2 / 3)), rel=0.25)
    assert len(found.panels()) == 2 and "confidence 99.9999% each" in str(found)


def test_inputs_that_are_not_independent_get_no_bound():
    target = st.targets.Module(Delayed(), law=st.laws.Coloured())
    assert "independent" in str(st.profile(target, 16))
    with pytest.raises(st.InputError, match="independent"):
        states_needed(target, 0.1)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("wiener", {"error": 0}, "positive"),
        ("wiener", {"error": math.nan}, "positive"),
        ("wiener", {"error": 0.1, "effort": "quick"}, "Unknown effort"),
        ("wiener", {"error": 0.1, "horizon": -3}, "whole number"),
        ("parity", {"error": 0.1}, "needs a filter"),
    ],
)
def test_bad_input(target, options, message):
    with pytest.raises(st.InputError, match=message):
        states_needed(target, **options)


def test_on_all_lags_the_answer_covers_students_that_change_with_time():
    """One of 28 states has been measured at 0.752 here, on the 256 steps that such a model is scored on."""
    found = st.states_needed(st.targets.Echoes((100, 300), (1.0, 0.06)), 0.77, horizon="all", effort="fast")
    assert 20 < found.at_least <= 28
    assert "no convolution" in str(found)
