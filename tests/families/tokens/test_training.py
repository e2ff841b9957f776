import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import seqtheory as st
from seqtheory.training.data import validation_examples

T, Gradient = st.targets, st.solvers.Gradient
FEW = {"name": "error_rate", "steps": 2**12}


@dataclass(frozen=True)
class Previous(st.TokenTask):
    """The token before each 0. Sequences differ in how many steps they score."""

    signature = st.Signature(4, 4)

    def draw(self, rng, batch, length):
        tokens = rng.integers(4, size=(batch, length))
        labels = np.where(tokens == 0, np.roll(tokens, 1, axis=1), st.UNSCORED)
        labels[:, 0] = st.UNSCORED
        return tokens, labels


def test_the_default_is_adam_on_the_cross_entropy_of_the_scored_steps():
    results = st.sweep(Previous(), "gru", width=6, horizon=[8, 32], solver=Gradient(400, length=8), norm=FEW)
    table = results.table
    assert list(table.error) == [0, 0] and (table.optimizer[0], table.batch_size[0]) == ("adam", 128)
    assert len({results.record(trial)["fit"] for trial in table.trial}) == 1
    ((tokens, labels, _),) = validation_examples(Previous(), 8)
    chances = torch.tensor(results.fitted(table.trial[0]).predict(np.eye(4)[tokens[..., 0]]))
    loss = torch.nn.functional.nll_loss(chances.log().flatten(0, 1), torch.tensor(labels).ravel(), ignore_index=-1)
    assert table.validation_error[0] == pytest.approx(float(loss), rel=1e-3)


def test_the_validation_set_of_a_large_vocabulary_is_small():
    tracemalloc.start()
    batches = validation_examples(T.Recall(16, 8192), 256)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**23 and {each.x.shape for each in batches} == {(2, 256, 1)}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rnn", "lstm", "tcn", "transformer", "ssm", "linear_rnn", "linear_cnn", "mamba"])
def test_every_architecture_takes_the_tasks_unchanged(name):
    tasks = [T.Recall(2, 16), T.ValueRecall(3), Previous()]
    table = st.sweep(tasks, name, width=8, horizon=8, solver=Gradient(100), seeds=[0, 1]).table
    assert (table.status == "ok").all(), table.reason.tolist()
    assert (table.error < table.constant_error)[table.norm == "error_rate"].all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "name", "width"),
    [("parity", "gru", 4), ("group_product", "gru", 16), ("induction", "transformer", 16), ("recall", "deltanet", 32)],
)
def test_the_default_solver_solves_the_default_task(task, name, width):
    assert st.sweep(task, name, width=width).table.error[0] < 0.01
