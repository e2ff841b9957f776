"""Planted, optimised, constructed and trained models against the bounds on recall, copying and state tracking."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import seqtheory as st

pytestmark = pytest.mark.slow
T, A = st.targets, st.architectures


def bracket(bound, task, length, state, predict):
    """The bound for a planted model that declares `state`, and its measured error."""

    @dataclass(frozen=True)
    class Planted(st.Architecture):
        def build(self, budget, signature):
            raise NotImplementedError

        def carried_state(self, budget, signature):
            return state

        def predict(self, budget, signature, weights, x):
            return predict(x)

    problem = st.Problem(task, Planted(), task.default_norm, length)
    norm = st.norms.ErrorRate() if isinstance(task, st.TokenTask) else st.norms.ScoredL2()
    return bound().evaluate(problem, {}).value, norm.measure(problem, problem.model({}, {}))


def copier(task, recalled):
    """Answers a selective copy with recalled(symbols), where symbols is (batch, tokens)."""

    def predict(x):
        tokens = x.argmax(axis=-1)
        places = np.argsort(tokens >= task.symbols, axis=1, stable=True)[:, : task.tokens]
        y = np.zeros((*tokens.shape, task.symbols))
        shown = np.take_along_axis(tokens, places, axis=1) % task.symbols
        y[:, -task.tokens :] = np.eye(task.symbols)[recalled(shown)]
        return y

    return predict


@pytest.mark.parametrize(("size", "span", "blanks"), [(2, 1, 0), (1, 4, 0), (2, 4, 2), (2, 3, 5), (0, 2, 0)])
def test_a_model_that_also_reads_its_buffer_meets_n3_exactly(size, span, blanks):
    kept = [*range(size), *range(8 - max(span - 1 - blanks, 0), 8)]

    def predict(x):
        y = x[..., :8] @ x[:, kept, :8].mT @ x[:, kept, 8:9]
        return y * x[..., -1:]

    state = st.State(size=size + 9 * (span - 1), affine=True, span=span, buffered=9 * (span - 1))
    lower, measured = bracket(st.bounds.AffineValues, T.ValueRecall(8), 16 + blanks, state, predict)
    assert abs(measured.error - lower) < 4 * measured.se


def test_the_sign_of_each_value_comes_near_n2():
    def predict(x):
        return x[..., -1:] * math.sqrt(2 / math.pi) * np.sign(x[..., :8] @ x[:, :8, :8].mT @ x[:, :8, 8:9])

    lower, measured = bracket(st.bounds.ValuesInBits, T.ValueRecall(8), 16, st.State(size=8, bits=1), predict)
    assert lower < measured.error < 1.25 * lower


@pytest.mark.parametrize("bits", [1, 2, 3])
def test_keeping_some_symbols_meets_n2_exactly_on_one_answer(bits):
    task = T.SelectiveCopy(1, 12)
    predict = copier(task, lambda shown: shown % 2**bits)
    lower, measured = bracket(st.bounds.AnswersInBits, task, 6, st.State(size=1, bits=bits), predict)
    assert abs(measured.error - lower) < 4 * measured.se


def test_golays_perfect_code_comes_near_n2():
    generator = np.array([np.roll([1, 0, 1, 0, 1, 1, 1, 0, 0, 0, 1, 1, *[0] * 11], shift) for shift in range(12)])
    words = np.array(list(itertools.product([0, 1], repeat=12))) @ generator % 2
    task = T.SelectiveCopy(23, 2)
    predict = copier(task, lambda shown: words[((2.0 * shown - 1) @ (2.0 * words - 1).T).argmax(axis=1)])
    lower, measured = bracket(st.bounds.AnswersInBits, task, 48, st.State(size=12, bits=1), predict)
    assert lower < measured.error < 1.25 * lower


@pytest.mark.parametrize(("count", "symbols", "size"), [(8, 2, 1), (9, 2, 2), (5, 3, 1), (4, 4, 1)])
def test_the_best_state_for_each_list_and_the_best_affine_logits_stay_above_n4(count, symbols, size):
    lists = torch.cartesian_prod(*[torch.arange(symbols)] * count)
    torch.manual_seed(0)
    states, logits = torch.randn(len(lists), size, requires_grad=True), torch.nn.Linear(size, count * symbols)
    optimizer = torch.optim.Adam([states, *logits.parameters()], 0.1)
    for _ in range(400):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits(states).view(-1, symbols), lists.ravel()).backward()
        optimizer.step()
    book = logits(states).view(-1, count, symbols).argmax(-1).unique(dim=0).numpy()
    task = T.SelectiveCopy(count, symbols)
    predict = copier(task, lambda shown: book[(shown[:, None] != book).sum(axis=2).argmin(axis=1)])
    lower, measured = bracket(st.bounds.AffineArgmax, task, 2 * count + 1, st.State(size=size, affine=True), predict)
    assert 0 < lower < measured.error


def require_bracketed(table):
    assert (table.status == "ok").all(), table.reason.tolist()
    assert (table.lower > 0).any()


@pytest.mark.parametrize("group", ["Z6", "S3", "A5"])
def test_rounded_automata(group):
    require_bracketed(st.sweep(T.GroupProduct(group), "gru", width=[1, 2, 4], bits=[1, 2], solver="construct").table)


def test_constructed_recall():
    task, layer = T.Recall(12, 26, random_filler=False), A.LinearAttention(taps=2, value_size=1)
    require_bracketed(st.sweep(task, layer, width=[1, 2, 3], solver="construct").table)


@pytest.mark.parametrize("taps", [1, 3])
@pytest.mark.parametrize("task", [T.ValueRecall(5), T.SelectiveCopy(6, 2)], ids=lambda task: task.name)
def test_trained_bare_layers(task, taps):
    layers = [A.MinGRU(bare=True, taps=taps), A.GatedDeltaNet(bare=True, taps=taps, value_size=1)]
    require_bracketed(st.sweep(task, layers, width=1, horizon=13, solver=st.solvers.Gradient(300)).table)


def test_trained_and_rounded_networks():
    tasks = [T.TokenCopy(2), T.Induction(8), T.Recall(2, 16), T.ValueRecall(3)]
    require_bracketed(st.sweep(tasks, "gru", width=2, bits=[1, 2], horizon=8, solver=st.solvers.Gradient(300)).table)
