"""The protocol sentence, on the rows that training really writes."""

import re

import numpy as np
import pytest

import seqtheory as st
from seqtheory.analysis.curves import curves
from seqtheory.analysis.protocol import protocol, tunings

Gradient = st.solvers.Gradient


def trained(solver, target="power_law", horizon=16, **options):
    return st.sweep(target, "linear_rnn", width=1, solver=solver, horizon=horizon, effort="fast", **options)


def said(*arguments, **options):
    (curve,) = curves(trained(*arguments, **options))
    return curve.protocol


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "Adam then BFGS, rate 0.01, steps 2, length 16"),
        ({"learning_rate": (0.01, 0.1)}, "Adam then BFGS, rate picked of 0.01 to 0.1, steps 2, length 16"),
        ({"start": "construction"}, "BFGS, steps 2, length 16, from the construction"),
        ({"optimizer": "lbfgs"}, "L-BFGS, steps 2, length 16"),
        ({"optimizer": "adam", "learning_rate": 0.1}, "Adam, rate 0.1, steps 2, length 16"),
        ({"optimizer": "adamw", "learning_rate": 0.1}, "AdamW, rate 0.1, steps 2, length 16, weight decay 0.01"),
    ],
)
def test_each_optimiser_is_named_with_the_settings_that_it_used(settings, words):
    assert re.sub(", (1 seed|deterministic).*", "", said(Gradient(steps=2, **settings))) == f"optimiser {words}"


def test_stored_weights_and_the_trainers_settings_are_stated(tmp_path):
    trained(Gradient(steps=2), out=tmp_path)
    words = said(Gradient(steps=2, start=str(tmp_path)), trainer={"precision": "32-true"})
    assert words == "optimiser BFGS, steps 2, length 16, precision 32-true, from stored weights, 1 seed"


@pytest.mark.parametrize(
    ("rows", "settings", "words"),
    [
        (900, {}, "Adam then BFGS, rate 0.01, steps 3"),
        (900, {"weight_decay": 0.1}, "Adam then SOAP, rate 0.01, steps 3"),
        (200, {}, "Adam, rate 0.01, steps 2"),
        (200, {"optimizer": "bfgs"}, "Adam then BFGS, rate 0.01, steps 3"),
        (200, {"optimizer": "soap", "learning_rate": 0.01}, "SOAP, rate 0.01, steps 2"),
    ],
)
def test_on_a_recording_the_default_begins_with_all_of_adam(rows, settings, words):
    x = np.random.default_rng(0).normal(size=rows)
    target = st.targets.Recording(x, np.convolve(x, [1, 0.5])[:rows])
    assert said(Gradient(steps=2, **settings), target, horizon=None).startswith(f"optimiser {words},")


def test_a_rescue_by_adam_and_a_divergence_do_not_pass_for_another_protocol():
    (row,) = trained(Gradient(steps=30)).rows
    rescued = row | {"seed": 1, "weights_from": "adam", "steps_run": 20}
    diverged = row | {"seed": 2, "weights_from": "adam", "steps_run": 3, "status": "diverged"}
    words = protocol([row, rescued, diverged], "width", {})
    assert words == "optimiser Adam then BFGS, rate 0.01, steps 30, length 16, 3 seeds, Adam's weights kept in 1 of 3"
    assert tunings([row], [row]) == tunings([rescued], [rescued])


def test_one_search_is_one_protocol_wherever_it_leads():
    (row,) = trained(Gradient(steps=2, optimizer="adam")).rows
    up, down = (row | {"search": rates} for rates in ("0.003, 0.01, 0.03, 0.1", "0.001, 0.003, 0.01, 0.03"))
    assert protocol([up, down], "width", {}).startswith("optimiser Adam, rate searched, steps 2")
    assert tunings([up], [up]) == tunings([down], [down])
    assert str(tunings([up], [up])[0]) == "Adam (rate searched; steps 2)"
