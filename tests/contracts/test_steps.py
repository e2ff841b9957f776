"""A false declaration of a state gives false bounds, so `check` must refute each kind."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.contracts import models, targets
from seqtheory.contracts.state import ranks
from seqtheory.core.stepping import stepped

WIDTH = 100  # More states than a rank can show.


class Cell(torch.nn.Module):
    """A gated diagonal recurrence behind a filter of two taps. Its state is h, then the last input."""

    def __init__(self, width, flaw):
        super().__init__()
        self.flaw, self.hidden = flaw, 0.0
        self.gate, self.write = torch.nn.Linear(2, width), torch.nn.Linear(2, width)
        self.out = torch.nn.Linear(width, 1)

    def step(self, state, x):
        if state is None:
            state, self.hidden = x.new_zeros(len(x), self.out.in_features + 1), 0.0
        pair = torch.cat([x, state[:, -1:]], 1)
        h = self.gate(pair).sigmoid() * state[:, :-1] + self.write(pair)
        h = {"squashes": h.tanh(), "rounds": (4 * h.tanh()).round() / 4}.get(self.flaw, h)
        y = self.out(h / h.norm(dim=1, keepdim=True) if self.flaw == "normalises" else h) + self.hidden
        self.hidden = x.mean() if self.flaw == "hides" else 0.0
        return y, torch.cat([h, (4 * x).round() / 4 if self.flaw == "rounds" else x], 1)

    def forward(self, x):
        return stepped(self, x) + (0.01 if self.flaw == "differs" else 0.0)


class Opaque(torch.nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, x):
        return self.cell(x)


def faults(flaw=None, steps=True, **changes):
    @dataclass(frozen=True)
    class Gated(st.Architecture):
        axes: ClassVar[Any] = {"width": st.Axis((WIDTH,), 1024)}

        def build(self, budget, signature):
            cell = Cell(budget["width"], flaw).double()
            return cell if steps else Opaque(cell)

        def carried_state(self, budget, signature):
            truth = {"size": budget["width"] + 1, "continuous": True, "affine": True, "span": 2, "buffered": 1}
            return st.State(**truth | changes)

    x, found = np.random.default_rng(0).uniform(-1, 1, (3, 24, 1)), []
    for name, contract in models.of_architecture(Gated(), {"width": WIDTH}, st.Signature(1, 1), x):
        if name in ("declared state", "step against the module"):
            try:
                contract()
            except AssertionError as error:
                found.append(str(error))
    return " ".join(found)


ROUNDED = {"flaw": "rounds", "continuous": False, "affine": False}


@pytest.mark.parametrize("case", [{}, {"steps": False}, {"flaw": "squashes", "affine": False}, {**ROUNDED, "bits": 4}])
def test_a_true_declaration_passes(case):
    assert not faults(**case)


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ({"size": WIDTH, "buffered": 0}, f"carries {WIDTH + 1} numbers"),
        ({"span": 1, "buffered": 0}, "not affine in the state"),
        ({"flaw": "squashes"}, "not affine in the state"),
        ({"flaw": "normalises"}, "output is not affine"),
        ({"flaw": "normalises", "steps": False}, "table"),
        ({"flaw": "hides"}, "outside its state"),
        ({"flaw": "differs"}, "step() and forward() differ"),
        ({"flaw": "rounds", "affine": False}, "the state jumps"),
        ({"flaw": "rounds", "affine": False, "steps": False}, "the output jumps"),
        ({**ROUNDED, "bits": 2}, "values or more"),
        ({**ROUNDED, "bits": 4, "steps": False}, "needs a step()"),
    ],
)
def test_a_false_declaration_is_refuted(case, fault):
    assert fault in faults(**case)


def test_without_feedthrough_the_output_must_be_affine_in_the_new_state():
    class Squaring(torch.nn.Module):
        def forward(self, x):
            return torch.cat([x, x**2], -1)

    def f(x):
        return Squaring()(torch.tensor(x)).numpy()

    x = np.random.default_rng(0).uniform(-1, 1, (2, 16, 1))
    ranks(st.State(size=1, affine=True), Squaring(), f, x, 1e-16)
    with pytest.raises(AssertionError, match="table"):
        ranks(st.State(size=1, affine=True, feedthrough=False), Squaring(), f, x, 1e-16)


def test_a_task_is_checked_at_a_length_that_it_can_fill():
    for _, contract in targets.contracts(st.targets.Recall(pairs=16)):
        contract()
