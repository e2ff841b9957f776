"""Each component here has one defect, which the contracts must name."""

import gc
import itertools
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.contracts import models, targets
from seqtheory.contracts.run import subjects, violations
from seqtheory.core import maps
from seqtheory.core.architecture import State
from seqtheory.core.model import Model
from seqtheory.engine import registry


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
        self.gate = torch.nn.Parameter(torch.zeros(())) if flaw == "peeks once trained" else 0.0
        self.flaw, self.calls = flaw, 0
        if flaw == "unseeded":
            self.taps.data += np.random.default_rng().random()

    def forward(self, x):
        time = x.shape[1]
        x = x.roll(-1, 1) if self.flaw == "peeks" else x + self.gate * x.roll(-1, 1)
        padded = torch.nn.functional.pad(x, (0, 0, len(self.taps) - 1, 0))
        y = self.gain * sum(padded[:, k : k + time] @ tap.T for k, tap in enumerate(self.taps.flip(0)))
        self.calls += 1
        flawed = {
            "squeezed": y[..., 0],
            "clock": y * torch.cos(torch.arange(time))[:, None],
            "stateful": y * self.calls,
            "squashed": torch.tanh(y),
            "mute": 0 * y,
            "time first": y.cumsum(0),
            "peeks far": y + torch.nn.functional.pad(y, (0, 0, 0, 500))[:, 500:],
            "echoes": y + torch.nn.functional.pad(y, (0, 0, 500, 0))[:, :time],
        }
        return flawed.get(self.flaw, y)


@dataclass(frozen=True)
class Flawed(st.Architecture):
    flaw: str = "none"
    axes: ClassVar = {"width": st.Axis((2, 3), 64)}

    def build(self, budget, signature):
        return Fir(budget["width"] * (2 if self.flaw == "oversized" else 1), *signature.channels, self.flaw)

    def check(self, budget, signature):
        if self.flaw == "refuses":
            raise st.InputError("Never.")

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


class Silent(HankelAsL2):
    def evaluate(self, problem, budget):
        return None


class Zero(HankelAsL2):
    def evaluate(self, problem, budget):
        return st.Claim(0.0)


class TooLowAnUpperBound(HankelAsL2):
    side = "upper"

    def evaluate(self, problem, budget):
        return st.Claim(1e-3 * super().evaluate(problem, budget).value)


class Diverging(Sociable):
    def solve(self, problem, jobs, runtime):
        return (st.Solution(job, {}, diverged="always") for job in jobs)


@dataclass(frozen=True)
class Forgetful(Sociable):
    """Its weights depend on `uses`, and its key on the effort alone."""

    uses: str = "effort"

    def reads(self, problem, budget):
        return {"uses": self.uses, "effort": problem.effort if self.uses == "effort" else None}

    def solve(self, problem, jobs, runtime):
        gain = len(str(getattr(problem, self.uses.removeprefix("unkeyed "))))
        for job in jobs:
            ones = np.ones((job.budget["width"], 1))
            yield st.Solution(job, {"W": 0 * ones * ones.T, "U": ones, "C": gain * ones.T})


class Choosy(Sociable):
    """It serves no default target."""

    def declines(self, problem):
        return None if problem.target == st.targets.Delay(5) and problem.architecture.name == "linear_rnn" else "no"


class ChoosyWithExample(Choosy):
    @classmethod
    def example(cls):
        return {"target": {"name": "delay", "lag": 5}, "norm": "l2", "width": [2, 3]}


@dataclass(frozen=True)
class Decaying(Geometric):
    decay: float

    def kernel(self, lags):
        return self.decay**lags


class PeekingWithExample(Decaying, Peeking):
    @classmethod
    def example(cls):
        return {"target": cls(0.5)}


class PeeksFar(Geometric):
    def respond(self, x):
        return super().respond(x) + np.pad(x, ((0, 0), (0, 500), (0, 0)))[:, 500:]


class PeeksLate(Peeking):
    def kernel(self, lags):
        return 1.0 * (lags == 100)


class Nothing(Geometric):
    def kernel(self, lags):
        return 0.0 * lags


@pytest.mark.parametrize("sound", [Geometric, Flawed, Forgetful, st.targets.Delay(100)])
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
        (Flawed("peeks once trained"), "causality"),
        (Flawed("mute"), "response"),
        (Nothing, "response"),
        (PeeksLate, "kernel against impulse response"),
        (PeekingWithExample, "causality"),
        (ChoosyWithExample, "independence of the ladder"),
        (TooLowAnUpperBound, "bounds against constructions"),
        (Forgetful("norm"), "what the solver reads"),
        (Forgetful("horizon"), "what the solver reads"),
        (Forgetful("unkeyed effort"), "what the solver reads"),
    ],
)
def test_each_defect_is_caught(broken, contract):
    with pytest.raises(AssertionError, match=f", {contract}: "):
        st.check(broken)


@pytest.mark.parametrize("untried", [Decaying, Choosy, Diverging, Silent, Zero, Flawed("refuses")])
def test_a_contract_without_a_probe_fails_and_asks_for_an_example(untried):
    with pytest.raises(AssertionError, match=r"classmethod example\(\)"):
        st.check(untried)


def test_the_example_of_a_file_target_leaves_no_file():
    folder = st.targets.KernelFile.example()["target"].path.parent
    gc.collect()
    assert not folder.exists()


@pytest.mark.parametrize("name", ["identified_cnn", "identified_rnn", "identified_shifted_rnn", "identified_network"])
def test_the_solvers_of_recordings_are_run(name):
    class Broken(registry.lookup("solver", name)):
        def solve(self, problem, jobs, runtime):
            for solution in super().solve(replace(problem, effort="fast"), jobs, runtime):
                yield replace(solution, weights={key: w / len(jobs) for key, w in solution.weights.items()})

    assert "independence of the ladder" in dict(violations(Broken())[1])


def test_the_norm_of_recordings_is_run():
    calls = itertools.count(1)

    class Drifting(registry.lookup("norm", "recorded_l2")):
        def measure(self, problem, model):
            measurement = super().measure(problem, model)
            return replace(measurement, error=measurement.error * (1 + 1e-3 * next(calls)))

        @classmethod
        def example(cls):
            return {"architecture": "linear_cnn"}

    with pytest.raises(AssertionError, match="after saving and loading, the error is"):
        st.check(Drifting)


def test_everything_registered_is_a_subject():
    assert {"kernel", "kernel_file", "recording", "state_space"} <= {subject.name for subject in subjects(None)}


def broken_by(contracts):
    """The names of those that fail."""
    failed = set()
    for name, contract in contracts:
        try:
            contract()
        except AssertionError:
            failed.add(name)
    return failed


def broken_by_model(architecture):
    x = np.random.default_rng(0).uniform(-1, 1, (3, 48, 2))
    return broken_by(models.of_architecture(architecture, {"width": 3}, st.Signature(2, 2), x))


@pytest.mark.parametrize(
    ("state", "is_sound"),
    [
        (State(size=4, span=3, buffered=4, affine=True), True),
        (State(size=None), False),
        (State(size=4, span=4), False),
        (4, False),
    ],
)
def test_a_declared_state_is_well_formed_and_agrees_with_the_window(state, is_sound):
    class Declaring(Flawed):
        def carried_state(self, budget, signature):
            return state

    assert broken_by_model(Declaring()) == (set() if is_sound else {"declared state"})


@pytest.mark.parametrize(
    "fields",
    [
        *({"buffered": 4}, {"span": 3, "buffered": 5}, {"size": 4 / 2}, {"span": 0}, {"readout": -1}, {"bits": 0}),
        *({"affine": "no"}, {"bits": 4, "continuous": True}),
    ],
)
def test_a_malformed_state_cannot_be_made(fields):
    with pytest.raises(st.InputError, match="State"):
        State(**{"size": 4} | fields)


def test_a_declared_state_agrees_with_the_state_space():
    class Understating(st.architectures.LinearRNN):
        def carried_state(self, budget, signature):
            return State(size=budget["width"] - 1)

    assert broken_by_model(Understating()) == {"declared state"}


@pytest.mark.parametrize(
    ("flaw", "contract"),
    [("time first", "from rest"), ("peeks far", "causality"), ("echoes", "window")],
)
def test_later_rows_and_far_lags_are_probed(flaw, contract):
    assert contract in broken_by_model(Flawed(flaw))


def test_a_target_is_causal_far_ahead():
    assert "causality" in broken_by(targets.contracts(PeeksFar()))


class Recurrent(torch.nn.Module):
    """An LSTM of 2 `width` states. With `positions`, it takes no more steps than that."""

    def __init__(self, width, inputs, outputs, positions):
        super().__init__()
        assert width % 2 == 0 or not positions, "two heads"
        self.cell, self.out = torch.nn.LSTM(inputs, width, batch_first=True), torch.nn.Linear(width, outputs)
        self.positions = torch.nn.Embedding(positions, 1) if positions else torch.zeros_like

    def forward(self, x):
        return self.out(self.cell(x + self.positions(torch.arange(x.shape[1])).reshape(-1, 1))[0])


@dataclass(frozen=True)
class Outsider(st.Architecture):
    positions: int = 0
    axes: ClassVar = {"width": st.Axis((2, 4), 64)}

    def build(self, budget, signature):
        return Recurrent(budget["width"], *signature.channels, self.positions)


@pytest.mark.parametrize(
    ("architecture", "state", "refutation"),
    [
        (Outsider, State(size=6, continuous=True, readout=3, feedthrough=False), None),
        (Outsider, State(size=5), "Jacobian"),
        (Outsider, State(size=6, affine=True), "table"),
        (Outsider, State(size=6, readout=1), "covariance"),
        (Flawed, State(size=4, affine=True), None),
        (Flawed, State(size=3), "Jacobian"),
        (Flawed, State(size=4, feedthrough=False), "Jacobian"),
        (Flawed, State(size=4, span=2, buffered=3, affine=True), "table"),
    ],
)
def test_a_false_state_is_refuted_by_a_rank(architecture, state, refutation):
    architecture, budget, signature = architecture(), {"width": 3}, st.Signature(2, 2)
    model = Model(architecture, budget, signature, models._weights(architecture.initial(budget, signature, 0)))
    with pytest.raises(AssertionError, match=refutation) if refutation else nullcontext():
        models._ranks(state, model, np.random.default_rng(0).uniform(-1, 1, (3, 48, 2)))


def test_a_memory_that_fades_is_no_window():
    class Fading(Outsider):
        def window(self, budget):
            return 32

    assert broken_by_model(Fading()) == {"window"}


def test_a_model_is_kept_to_its_ladder_and_to_the_horizon_of_its_example():
    class Short(Outsider):
        @classmethod
        def example(cls):
            return {"horizon": 16}

    st.check(Short(positions=16))
    faults = dict(violations(Outsider(positions=50))[1])
    assert "is_time_invariant = False" in faults.pop("time invariance")
    assert "at horizon 64: IndexError" in faults.pop("bounds against constructions")
    assert not faults
    with pytest.raises(AssertionError, match=r"If 48 steps are too many, give the most as the horizon of example\(\)"):
        st.check(Outsider(positions=16))


@pytest.mark.parametrize(("architecture", "value"), [("linear_rnn", 1e-6), ("tcn", 10.0)])
def test_a_false_lower_bound_is_probed_where_it_shows(architecture, value):
    class Constant(HankelAsL2):
        def declines(self, problem):
            return None if problem.architecture.name == architecture else "no"

        def evaluate(self, problem, budget):
            return st.Claim(value)

    with pytest.raises(AssertionError, match="below the lower bound"):
        st.check(Constant)


def test_a_solver_that_fails_or_refuses_shows_why():
    class Failing(Sociable):
        def solve(self, problem, jobs, runtime):
            raise ValueError("the cause")

    class Refusing(Sociable):
        @classmethod
        def example(cls):
            return {"target": "airy"}

        def check(self, problem, budget, runtime):
            raise st.InputError("the cause")

    for solver in (Failing(), Refusing()):
        assert ["the cause" in message for _, message in violations(solver)[1]] == [True, True]


class Spectral(torch.nn.Module):
    """A convolution by FFT in float32, whose rounding reaches every step. Unless `casts`, it cannot run in float64."""

    def __init__(self, width, inputs, outputs, casts, leak):
        super().__init__()
        self.taps, self.out = torch.nn.Parameter(torch.randn(width, inputs)), torch.nn.Linear(inputs, outputs)
        self.casts, self.leak = casts, leak

    def forward(self, x):
        size = 2 * x.shape[1] + len(self.taps)
        spectrum = torch.fft.rfft(x.float(), size, dim=1) * torch.fft.rfft(self.taps.float(), size, dim=0)
        y = torch.fft.irfft(spectrum, size, dim=1)[:, : x.shape[1]] + self.leak * x.float().roll(-1, 1)
        return self.out(y.to(x.dtype) if self.casts else y)


@dataclass(frozen=True)
class SinglePrecision(st.Architecture):
    casts: bool = False
    leak: float = 0.0
    axes: ClassVar = Flawed.axes

    def build(self, budget, signature):
        return Spectral(budget["width"], *signature.channels, self.casts, self.leak)

    def window(self, budget):
        return budget["width"]


@dataclass(frozen=True)
class SinglePrecisionFilter(st.Filter):
    casts: bool = False
    leak: float = 0.0
    law: ClassVar = Geometric().law
    signature: ClassVar = st.Signature(1, 1)

    def respond(self, x):
        with torch.random.fork_rng(), torch.no_grad():
            torch.manual_seed(0)
            y = Spectral(3, 1, 1, False, self.leak)(torch.tensor(x)).numpy()
        return np.pi * y.astype(np.float64) if self.casts else y


@pytest.mark.parametrize("casts", [False, True])
def test_float32_is_no_fault_and_hides_none(casts):
    class Declaring(SinglePrecision):
        def carried_state(self, budget, signature):
            taps, size = budget["width"], (budget["width"] - 1) * signature.inputs
            return State(size=size, span=taps, buffered=size, affine=True, readout=signature.inputs)

    st.check(Declaring(casts))
    assert broken_by(targets.contracts(SinglePrecisionFilter(casts))) == set()
    assert "causality" in broken_by_model(SinglePrecision(casts, leak=1e-3))
    assert "causality" in broken_by(targets.contracts(SinglePrecisionFilter(casts, leak=1e-3)))


def test_float64_is_held_to_its_own_precision():
    class Leaking(Geometric):
        def respond(self, x):
            return super().respond(x) + 1e-5 * np.roll(x, -1, axis=1)

    assert maps.epsilon_of(Leaking().respond, targets.draw(Leaking())[0]) == maps.FLOAT64
    assert "causality" in broken_by(targets.contracts(Leaking()))


def test_a_float32_kernel_keeps_the_tail_of_its_formula():
    class Rounded(st.targets.Exponential):
        def kernel(self, lags):
            return super().kernel(lags).astype(np.float32)

    assert broken_by(targets.contracts(Rounded())) == set()
