"""Each component here has one defect, which the contracts must name."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
import torch

import seqtheory as st


@dataclass(frozen=True)
class Geometric(st.KernelTarget):
    def kernel(self, lags):
        return 0.9**lags


class ShortTail(Geometric):
    def tail(self, start, p):
        return 0.0, 0.99 * st.targets.Exponential(0.9).tail(start, p)[1]


class LongTail(Geometric):
    def tail(self, start, p):
        return tuple(1.01 * end for end in st.targets.Exponential(0.9).tail(start, p))


class Normalised(Geometric):
    def kernel(self, lags):
        return 0.9**lags / np.sum(0.9**lags)


class Unseeded(Geometric):
    def sample(self, rng, batch, length):
        return super().sample(np.random.default_rng(), batch, length)


class OtherResponse(Geometric):
    def respond(self, x):
        return 2 * super().respond(x)


class Peeking(Geometric):
    def respond(self, x):
        return super().respond(np.roll(x, -1, axis=1))


class Fir(torch.nn.Module):
    def __init__(self, taps, inputs, outputs, flaw):
        super().__init__()
        self.taps = torch.nn.Parameter(torch.randn(taps, outputs, inputs, dtype=torch.float64))
        self.gain = float(torch.rand(())) if flaw == "unsaved" else 1.0
        self.flaw, self.calls = flaw, 0
        if flaw == "unseeded":
            self.taps.data += np.random.default_rng().random()

    def forward(self, x):
        time = x.shape[1]
        x = x.roll(-1, 1) if self.flaw == "peeks" else x
        padded = torch.nn.functional.pad(x, (0, 0, len(self.taps) - 1, 0))
        y = self.gain * sum(padded[:, k : k + time] @ tap.T for k, tap in enumerate(self.taps.flip(0)))
        self.calls += 1
        flawed = {
            "squeezed": y[..., 0],
            "clock": y * torch.cos(torch.arange(time))[:, None],
            "stateful": y * self.calls,
            "squashed": torch.tanh(y),
        }
        return flawed.get(self.flaw, y)


@dataclass(frozen=True)
class Flawed(st.Architecture):
    flaw: str = "none"
    axes: ClassVar = {"width": st.Axis((2, 3), 64)}

    def build(self, budget, signature):
        return Fir(budget["width"] * (2 if self.flaw == "oversized" else 1), *signature.channels, self.flaw)

    def declared(self, budget, weights):
        return {"width": len(weights["taps"])}

    def window(self, budget):
        return budget["width"] - (self.flaw == "window")

    def kernel(self, budget, weights, lags):
        taps = weights["taps"][::-1] if self.flaw == "reversed" else weights["taps"]
        return np.pad(taps, ((0, lags), (0, 0), (0, 0)))[:lags]

    def count(self, budget, weights):
        return super().count(budget, weights) // (2 if self.flaw == "miscounted" else 1)


@dataclass(frozen=True)
class HankelAsL2(st.Bound):
    """A Hankel singular value bounds the l1 and Hinf errors, but not the l2 error."""

    side: ClassVar = "lower"
    source: ClassVar = "wrong"

    def declines(self, problem):
        applies = isinstance(problem.target, st.KernelTarget) and isinstance(problem.architecture, st.HasStateSpace)
        return None if applies and problem.norm == "l2" else "needs l2"

    def evaluate(self, problem, budget):
        lags = np.arange(problem.horizon // 2)
        section = problem.target.taps(problem.horizon)[lags[:, None] + lags, 0, 0]
        return st.Claim(np.linalg.svdvals(section)[problem.architecture.states(budget)])


@dataclass(frozen=True)
class Sociable(st.Solver):
    def declines(self, problem):
        return None if problem.architecture.name == "linear_rnn" and problem.target.name == "airy" else "no"

    def solve(self, problem, jobs, runtime):
        for job in jobs:
            ones = np.ones((job.budget["width"], 1))
            yield st.Solution(job, {"W": 0 * ones * ones.T, "U": ones, "C": len(jobs) * ones.T})


@pytest.mark.parametrize("sound", [Geometric, Flawed])
def test_the_sound_versions_pass(sound):
    st.check(sound)


@pytest.mark.parametrize(
    ("broken", "contract"),
    [
        (ShortTail, "tail bound against the kernel"),
        (LongTail, "tail bound against the kernel"),
        (Normalised, "kernel against impulse response"),
        (OtherResponse, "kernel against impulse response"),
        (Unseeded, "seeding"),
        (Peeking, "causality"),
        (Flawed("squeezed"), "shapes"),
        (Flawed("peeks"), "causality"),
        (Flawed("clock"), "time invariance"),
        (Flawed("stateful"), "from rest"),
        (Flawed("unseeded"), "seeding"),
        (Flawed("unsaved"), "save and load"),
        (Flawed("oversized"), "declared budget against the tensors"),
        (Flawed("miscounted"), "declared budget against the tensors"),
        (Flawed("window"), "window"),
        (Flawed("reversed"), "kernel against impulse response"),
        (Flawed("squashed"), "kernel against impulse response"),
        (HankelAsL2, "bounds against constructions"),
        (Sociable, "independence of the ladder"),
    ],
)
def test_each_defect_is_caught(broken, contract):
    with pytest.raises(AssertionError, match=f", {contract}: "):
        st.check(broken)
