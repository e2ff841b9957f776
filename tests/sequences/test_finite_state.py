"""N2 on linear targets: exact values, an independent solver, and models that come close."""

import itertools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
import scipy
import torch

import seqtheory as st
from seqtheory.core.architecture import State
from seqtheory.core.laws import Coloured, Gaussian
from seqtheory.core.problem import Problem
from seqtheory.core.rounding import Rounded
from seqtheory.core.stepping import stepped
from seqtheory.sequences.bounds.finite_state import FiniteState, Run
from seqtheory.sequences.numerics.rate_distortion import best_weighted, binary_distortion, water_filling

from ..engine.test_bits import Untrained

POWER_LAW = (1.0 + np.arange(1024))[:, None, None] ** -1.5


def bound(target, bits, horizon):
    problem = Problem(target, Rounded(st.architectures.LinearRNN()), "l2", horizon)
    claim = None if FiniteState().declines(problem) else FiniteState().evaluate(problem, {"width": bits, "bits": 1})
    return claim and claim.value


@pytest.mark.parametrize("horizon", [256, 512, "all"])
def test_a_delay(horizon):
    assert bound(st.targets.Delay(128), 256, horizon) == pytest.approx(0.25, rel=1e-9)


def test_tiles_find_the_closed_form_of_a_delay():
    assert Run(st.targets.Delay(128).taps(256)).tiled(256) == pytest.approx(0.25**2)


def test_one_step_of_an_exponential():
    run = Run(0.8 ** np.arange(256)[:, None, None])
    assert run.size * np.sqrt(run.last_step(2)) == pytest.approx(1 / 3, rel=1e-9)


def test_a_window_of_a_power_law():
    run = Run(POWER_LAW)
    assert run.size * np.sqrt(run.window(8, 8) / 8) == pytest.approx(0.0090072186, abs=1e-10)


@pytest.mark.parametrize("bits", [0, 1, 5, 40])
def test_the_water_level_spends_the_bits(bits):
    variances = np.array([9.0, 4, 1, 0.01, 1e-9, 0])
    distortions = water_filling(variances, bits)
    assert np.log2(variances[:-1] / distortions[:-1]).sum() / 2 == pytest.approx(bits, abs=1e-12)
    np.testing.assert_allclose(distortions, np.minimum(variances, distortions[0]))


@pytest.mark.parametrize("bits", [2, 8, 16])
def test_the_weights_are_nearly_the_best(bits):
    hankel = scipy.linalg.hankel(POWER_LAW[1:9, 0, 0], POWER_LAW[8:200, 0, 0])

    def loss(logits):
        weighted = np.sqrt(scipy.special.softmax(logits))[:, None] * hankel
        return -np.log(water_filling(scipy.linalg.svdvals(weighted) ** 2, bits).sum())

    best = np.exp(-scipy.optimize.minimize(loss, np.zeros(8)).fun)
    assert 0.98 * best < best_weighted(hankel[:, None], bits) < 1.001 * best


def test_several_channels_share_the_bits():
    taps = np.zeros((5, 2, 3))
    taps[4] = 3 * scipy.stats.ortho_group.rvs(3, random_state=0)[:2]
    assert bound(st.targets.Kernel(taps, zero_tail=True), 8, 16) == pytest.approx(3 * np.sqrt(2) / 2)


def test_binary_distortion():
    assert binary_distortion(1 - scipy.stats.entropy([0.1, 0.9], base=2)) == pytest.approx(0.36)
    assert binary_distortion(1) == 0 and binary_distortion(0) == pytest.approx(1)


@pytest.mark.parametrize(("signs", "bits"), [(2, 1), (3, 1), (3, 2)])
def test_no_code_of_a_few_signs_beats_it(signs, bits):
    words = np.array(list(itertools.product([-1, 1], repeat=signs)))
    cells = np.eye(2**bits)[np.array(list(itertools.product(range(2**bits), repeat=len(words))))]
    explained = (np.square(cells.mT @ words).sum(2) / np.maximum(cells.sum(1), 1)).sum(1) / words.size
    assert 1 < (1 - explained.max()) / binary_distortion(bits / signs) < 1.7


def test_a_binary_delay_needs_a_bit_for_each_lag():
    assert bound(st.targets.BinaryDelay(8), 8, 32) is None
    assert bound(st.targets.BinaryDelay(8), 4, 32) == pytest.approx(np.sqrt(4 * 0.11002786 * 0.88997214))


def test_the_law_decides():
    @dataclass(frozen=True)
    class Driven(st.targets.Delay):
        coloured: bool = False

        @property
        def law(self):
            return Coloured() if self.coloured else Gaussian(0.1)

    assert bound(Driven(4), 4, 16) == pytest.approx(0.05) and bound(Driven(4, True), 4, 16) is None


@pytest.mark.parametrize(("lag", "horizon"), [(0, 8), (8, 8), (3, 1)])
def test_what_needs_no_memory_has_no_bound(lag, horizon):
    assert bound(st.targets.Delay(lag), 1, horizon) is None


class FirstInputs(torch.nn.Module):
    """Keeps the first 56 inputs, and gives them from step 200. The last two numbers are the hex digits of a clock."""

    def step(self, state, x):
        state = x.new_zeros(len(x), 64) if state is None else state.clone()
        time = int(16 * state[0, -2] + state[0, -1])
        if time < 56:
            state[:, time] = x[:, 0]
        state[:, -2], state[:, -1] = divmod((time + 1) % 256, 16)
        return state[:, time - 200, None] if time >= 200 else 0 * x, state

    def forward(self, x):
        return stepped(self, x)


@dataclass(frozen=True)
class Clocked(st.Architecture):
    axes: ClassVar = {"width": st.Axis((1,), 1)}

    def build(self, budget, signature):
        return FirstInputs()

    def carried_state(self, budget, signature):
        return State(size=64)


def test_a_run_from_rest_has_no_past_before_its_start():
    """With 256 bits and a delay of 200, the formula 2^(-B/D) = 0.412 is false on 256 steps."""
    (row,) = st.sweep(st.targets.Delay(200), Clocked(), solver=Untrained(), bits=4, horizon=256).rows
    assert row["lower"] == pytest.approx(np.sqrt(56 / 128) * 2 ** (-256 / 56))
    assert row["lower"] < 0.108 < row["error"] < 0.2


def test_a_rounded_construction_is_near_its_bound_and_verifies(tmp_path):
    results = st.sweep(st.targets.Exponential(0.5), "linear_rnn", width=1, bits=[1, 2], horizon=32, out=tmp_path)
    assert all(row["lower_source"] == "N2" and 1 < row["error"] / row["lower"] < 1.8 for row in results.rows)
    assert st.verify(tmp_path) == []
