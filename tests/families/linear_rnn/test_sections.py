import numpy as np
import pytest

import seqtheory as st
from seqtheory.families.linear_cnn.numerics import train_sketch
from seqtheory.families.linear_rnn.numerics.sketches.polish import Search
from seqtheory.families.linear_rnn.numerics.sketches.sections import Consecutive, Graded, graded_edges
from seqtheory.families.linear_rnn.numerics.sketches.sketch import Sketch

MODES = st.targets.Multichannel(inputs=3).expansion(0, 1024).modes


def test_convolutions_against_their_definition():
    rng = np.random.default_rng(0)
    taps, X, Y = rng.standard_normal((9, 2, 3)), rng.standard_normal((4, 2, 5)), rng.standard_normal((4, 3, 5))
    direct = np.zeros((4, 4, 2, 3, 9))
    for i, j in np.ndindex(5, 5):
        direct[..., i + j] += np.einsum("ka,lb->klab", X[..., i], Y[..., j])
    symmetric = (direct + direct.swapaxes(0, 1)) / 2
    core, packed = Consecutive(taps).paired(X, Y)
    assert core == pytest.approx(np.einsum("klabs,sab->kl", symmetric, taps))
    assert np.sum(packed**2, axis=0) == pytest.approx(np.sum(symmetric**2, axis=(0, 1)).reshape(6, 9))


def test_a_graded_sketch_proves_what_its_expansion_on_every_lag_proves():
    graded = Graded(MODES, graded_edges(300, 24))
    basis = graded.basis(0.5, 4)
    X, Y = basis.vectors(basis.triplets.left, basis.triplets.right)
    expanded = (np.repeat(vectors, np.diff(graded.edges), axis=2) for vectors in (X, Y))
    short, long = Sketch(graded, X, Y), Sketch(Consecutive(MODES.at(np.arange(599))), *expanded)
    assert short.proof(3, 1).value == pytest.approx(long.proof(3, 1).value, rel=1e-8)
    assert 0.97 < short.proof(3, 2).value / long.proof(3, 2).value <= 1


@pytest.mark.parametrize("graded", [False, True])
@pytest.mark.parametrize(("p", "count"), [(1, 3), (2, 5)])
def test_the_gradient_of_the_polish(graded, p, count):
    rng = np.random.default_rng(0)
    section = Graded(MODES, graded_edges(40, 12)) if graded else Consecutive(rng.standard_normal((21, 2, 3)))
    search = Search(section.basis(0.5, 8), 2, count, p)
    point, step = (size * rng.standard_normal(len(search.point)) for size in (0.02, 1e-3))
    ahead, behind = (search.objective(search.point + point + sign * step, 3)[0] for sign in (1, -1))
    assert search.objective(search.point + point, 3)[1] @ step == pytest.approx((ahead - behind) / 2, rel=2e-3)


@pytest.mark.parametrize("gain", [train_sketch.lag_gain, train_sketch.frequency_gain(64)])
def test_the_gradient_of_the_unfolding_sketch(gain):
    rng = np.random.default_rng(0)
    joint = train_sketch.JointSearch(rng.standard_normal((27, 2, 2)), 5, 2, gain)
    point = joint.start + 0.02 * rng.standard_normal(len(joint.start))
    step = 1e-6 * rng.standard_normal(len(point))
    ahead, behind = (joint.objective(point + sign * step, 8)[0] for sign in (1, -1))
    assert joint.objective(point, 8)[1] @ step == pytest.approx((ahead - behind) / 2, rel=1e-5)
