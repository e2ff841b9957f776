import numpy as np
import pytest
import scipy.io
import torch

import seqtheory as st

A = st.targets.Mixer.example()["target"].A


def sweep(matrix=A, **options):
    return st.sweep(st.targets.Mixer(matrix), "time_varying_rnn", **options)


@pytest.mark.parametrize(("norm", "order"), [("l2", "fro"), ("hinf", 2)])
def test_the_table_holds_the_modules_distance(norm, order):
    results = sweep(width=2, norm=norm, effort="fast")
    (row,) = results.table.itertuples()
    module = results.model(row.trial)
    assert row.error == pytest.approx(np.linalg.norm(A - module.matrix().detach().numpy(), order))
    assert 0 < row.lower <= row.error < row.constant_error == pytest.approx(np.linalg.norm(A, order))
    assert (row.lower_source, row.states, row.parameters) == ("N5", 2, 8 * 9)
    assert not st.verify(results)


def test_the_recurrence_is_the_matrix():
    module = st.architectures.TimeVaryingRNN().initial({"width": 3}, st.Signature(1, 1, 11), 0)
    for weights in module.parameters():
        torch.nn.init.normal_(weights, std=0.6)
    x, state = torch.randn(2, 11, 4, dtype=torch.float64), None
    for t in range(11):
        y, state = module.advance(t, state, x[:, t])
        torch.testing.assert_close(y, module(x)[:, t])
        torch.testing.assert_close(y, module(x[:, : t + 1])[:, t])
    assert state.shape == (2, 4, 3)
    with pytest.raises(st.InputError, match="weights for 11 steps"):
        module(x.repeat(1, 2, 1))


@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_any_scale_is_served(scale):
    plain, scaled = (sweep(factor * A, width=[1, 9]).table for factor in (1, scale))
    assert set(scaled.status) == {"ok"}
    for column in ("lower", "error"):
        assert scaled[column][0] == pytest.approx(scale * plain[column][0], rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (A.T, "transposed"),
        (A + A.T, r"entry \[0, 1\] .* numpy.tril"),
        (A[None], "one square matrix"),
        (A[:, :5], "one square matrix"),
        (np.full((3, 3), np.nan), "NaN"),
    ],
)
def test_what_is_no_causal_matrix_is_refused(matrix, message):
    with pytest.raises(st.InputError, match=message):
        st.targets.Mixer(matrix)


def test_files_keep_their_orientation(tmp_path):
    np.save(tmp_path / "a.npy", A)
    np.savetxt(tmp_path / "a.csv", A, delimiter=";")
    scipy.io.savemat(tmp_path / "a.mat", {"head": A, "layer": 3})
    for name in ("a.npy", "a.csv", "a.mat"):
        assert st.targets.MixerFile(tmp_path / name).matrix == pytest.approx(A, abs=1e-15)
    np.savez(tmp_path / "two.npz", first=A, second=2 * A)
    assert st.targets.MixerFile(tmp_path / "two.npz", "second").matrix == pytest.approx(2 * A)
    with pytest.raises(st.InputError, match="variable=NAME"):
        st.targets.MixerFile(tmp_path / "two.npz")


@pytest.mark.slow
def test_training_ends_inside_the_bracket():
    table = sweep(width=2, solver=["construct", "gradient"]).table.set_index("solver")
    assert table.lower["gradient"] <= table.error["gradient"] < 1.5 * table.error["construct"]
