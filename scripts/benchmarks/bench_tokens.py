"""Linear attention against the lower bound on recall, and how fast the tasks are drawn."""

import numpy as np
from harness import Case, Goal

import seqtheory as st

PROBLEMS = 20
SEED = 15  # Of the sizes. The construction is a closed form, and was tuned on none.


def drawing(size):
    task = st.targets.Recall(pairs=16, vocabulary=8192)

    def work():
        task.labelled(np.random.default_rng(0), size, 256)

    return work


CASES = [Case("draw MQAR: 16 pairs, 256 steps, 8,192 tokens", "sequences", (100, 10_000, 100_000), drawing)]


def ratios():
    """Error over lower bound on value_recall, at random sizes."""
    rng = np.random.default_rng(SEED)
    for _ in range(PROBLEMS):
        pairs, dimension = int(rng.integers(3, 65)), int(rng.integers(1, 5))
        widths = sorted(set(rng.integers(1, pairs, 3).tolist()))
        task = st.targets.ValueRecall(pairs, dimension)
        table = st.sweep(task, "linear_attention", width=widths, solver="construct").table
        yield from table.error / table.lower


def goals():
    found = list(ratios())
    yield Goal("linear attention on value_recall: median error over lower bound", float(np.median(found)), "<=", 1.1)
    yield Goal("linear attention on value_recall: largest error over lower bound", max(found), "<=", 1.1)
