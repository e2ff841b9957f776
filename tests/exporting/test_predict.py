"""`predict` in Python, and the commands `predict` and `export`."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy
import torch

import seqtheory as st
from seqtheory.exporting.choice import chosen

U = np.array([1.0, 0.0, -2.0, 4.0, 0.5])
Y = scipy.signal.lfilter([1], [1, -0.5], U)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One model, y(t) = 0.5 y(t-1) + u(t) at a sample time of 0.1."""
    out, one = tmp_path_factory.mktemp("lag"), np.ones((1, 1))
    st.sweep(st.targets.StateSpace(None, 0.1, "discrete", one / 2, one, one), "linear_rnn", width=1, out=out)
    return out


@pytest.fixture(scope="module")
def model(folder):
    return chosen(st.load(folder), None)[1]


@pytest.mark.parametrize(
    "kind",
    [
        np.array,
        lambda v: v[:, None],
        lambda v: v[None, :, None],
        lambda v: v.tolist(),
        lambda v: v[:, None].tolist(),
        torch.tensor,
        lambda v: pd.Series(v, 7 + 0.1 * np.arange(5), name="y"),
        lambda v: pd.DataFrame({"y": v}, pd.date_range("2020", periods=5, freq="100ms")),
        lambda v: pd.Series(v, pd.timedelta_range(0, periods=5, freq="100ms"), name="y"),
    ],
)
def test_the_output_is_of_the_inputs_kind(kind, model):
    found, expected = model.predict(kind(U)), kind(Y)
    assert type(found) is type(expected) and np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, atol=1e-12)
    if hasattr(expected, "axes"):
        assert all(own.equals(other) for own, other in zip(found.axes, expected.axes, strict=True))


def test_a_list_of_arrays_is_separate_runs_unless_they_are_rows(model):
    whole, part = model.predict([U, U[:3]])
    assert whole == pytest.approx(Y) and part == pytest.approx(Y[:3])
    assert np.ravel(model.predict(list(U[:, None]))) == pytest.approx(Y)


def test_a_pickled_model_keeps_its_sample_time_and_no_store(model):
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.ports.dt, copy.target) == (0.1, None) and copy.predict(U) == pytest.approx(Y)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([], "no sequence"),
        (3.0, "no sequence"),
        ([1, np.nan], "row 1"),
        (["a"], "real numbers"),
        ([[1], [1, 2]], "differ in length"),
        (np.ones((1, 5)), r"takes \(time, 1\)"),
        (pd.Series([1, 2, np.nan]), "have no input"),
        (pd.Series(U, np.arange(5) / 5), "sample time is 0.1"),
        (pd.DataFrame({"a": U, "b": U}), "reads 1 column"),
    ],
)
def test_bad_input_is_refused(x, message, model):
    with pytest.raises(st.InputError, match=message):
        model.predict(x)


def test_tokens_give_answers(untrained):
    results = untrained("linear_rnn", "parity", width=4, horizon=8)
    model, tokens = chosen(results, None)[1], np.array([[0, 1, 1, 0, 1], [1, 1, 0, 0, 0]])
    answers = model.predict(np.eye(2)[tokens]).argmax(-1)
    assert model.predict(tokens).tolist() == answers.tolist()
    assert model.predict([0, 1, 1, 0, 1]) == answers[0].tolist()
    assert model.predict(pd.DataFrame({"token": tokens[1]}))["answer"].tolist() == answers[1].tolist()
    for bad in (2, -1, 0.5):
        with pytest.raises(st.InputError, match="integers 0 to 1"):
            model.predict([0, bad])


def test_a_static_model_takes_points(untrained):
    model, x = chosen(untrained("polynomial", "square", width=3), None)[1], np.linspace(0, 1, 5)
    y = model.predict(x[:, None])[:, 0]
    assert model.predict(x) == pytest.approx(y)
    assert model.predict(pd.DataFrame({"at": x}))["y"].tolist() == pytest.approx(y)


def test_a_diagnosis_alone_cannot_predict():
    x = np.random.default_rng(0).normal(size=100)
    with pytest.raises(st.InputError, match="has no model"):
        st.advise(x, np.roll(x, 1), fit=False).predict(x)


@pytest.fixture
def new(tmp_path):
    pd.DataFrame({"Time (s)": np.arange(5) / 10, "u": U, "other": 3}).to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.csv"


def test_the_output_goes_to_stdout_beside_its_times(cli, folder, new):
    run = cli("predict", folder, new)
    found = pd.read_csv(io.StringIO(run.out))
    assert run.status == 0 and list(found) == ["Time (s)", "y"] and "5 rows from linear_rnn width=1" in run.err
    np.testing.assert_allclose(found, np.column_stack([np.arange(5) / 10, Y]), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("y.tsv", lambda path: pd.read_csv(path, sep="\t")),
        ("y.xlsx", pd.read_excel),
        ("y.npz", np.load),
        ("y.mat", scipy.io.loadmat),
        ("y.npy", lambda path: {"y": np.load(path)}),
    ],
)
def test_the_suffix_picks_the_format_and_nothing_is_replaced_unasked(name, read, cli, folder, new):
    assert cli("predict", folder, new, "--to", name).status == 0
    assert np.ravel(read(name)["y"]) == pytest.approx(Y)
    assert "exists" in cli("predict", folder, new, "--to", name).err
    assert cli("predict", folder, new, "inputs=other", "--to", name, "--overwrite").status == 0
    assert np.ravel(read(name)["y"])[1] == pytest.approx(4.5)


def test_each_experiment_starts_from_rest_and_text_stays_text(cli, folder, tmp_path):
    pd.DataFrame({"run": ["=a"] * 5 + ["b"] * 5, "u": [*U, *U]}).to_csv("runs.csv", index=False)
    found = pd.read_csv(io.StringIO(cli("predict", folder, "runs.csv", "experiment=run").out))
    assert found["y"].tolist() == pytest.approx([*Y, *Y]) and found["run"].tolist() == ["'=a"] * 5 + ["b"] * 5
    np.save("batch.npy", np.stack([U, U])[..., None])
    found = pd.read_csv(io.StringIO(cli("predict", folder, "batch.npy").out))
    assert found["y"].tolist() == pytest.approx([*Y, *Y]) and found["experiment"].tolist() == [0] * 5 + [1] * 5


@pytest.mark.parametrize(
    ("text", "words", "y"),
    [("1\n2\n3\n", [], [1, 2.5, 4.25]), ("t,u\n0,1\n100,0\n200,0\n", ["time=false"], [1, 0.5, 0.25])],
    ids=["a ramp is an input", "another unit of time"],
)
def test_what_is_time(text, words, y, cli, folder, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    assert pd.read_csv(io.StringIO(cli("predict", folder, "x.csv", *words).out))["y"].tolist() == pytest.approx(y)


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("t,u\n0,1\n0.2,5\n0.4,2\n", [], "steps of 0.2, and the model's sample time is 0.1"),
        ("t,u\n0,1\n0.1,5\n0.2,2\n0.4,2\n0.5,1\n", [], "uneven time step"),
        ("u,t\n1,0\n5,9\n2,0.2\n3,0.3\n", [], "uneven time step"),
        ("t,u\n0,1\n0.1,\n0.2,2\n", [], "missing value"),
        ("a,b\n1,1\n0,5\n3,2\n", [], "reads 1 column(s), and 2"),
        ("u\n1\n0\n", ["inputs=v"], "has no column 'v'"),
        ("u\n1\n0\n", ["outputs=u"], "Unknown key"),
        ("u\n1\n0\n", ["--to", "x.csv", "--overwrite"], "is the input"),
        ("u\n1\n0\n", ["--to", "y.pdf"], "Unknown suffix"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(text, words, message, cli, folder, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    run = cli("predict", folder, "x.csv", *words)
    assert (run.status, run.out) == (2, "") and message in run.err


@pytest.mark.slow
def test_one_fit_with_two_scores_is_one_model():
    results = st.sweep(
        "exponential", "linear_rnn", width=2, solver=st.solvers.Gradient(steps=1, length=8), horizon=[8, 16]
    )
    assert len(results.rows) == 2 and chosen(results, None)[0] in results.records


def test_a_trial_is_never_picked_by_its_error(cli, tmp_path):
    table = st.sweep("power_law", "linear_rnn", width=[1, 2], effort="fast", out="two").table
    run = cli("export", "two", "--to", "a.npz")
    assert run.status == 2 and all(trial in run.err for trial in table.trial) and not (tmp_path / "a.npz").exists()
    assert "No trials start with 'z'" in cli("export", "two", "z", "--to", "a.npz").err
    assert "width=2" in cli("export", "two", "--to", "a.npz", table.trial[1][:8]).out
    (tmp_path / "two/advice.json").write_text(json.dumps({"recommended": {"trial": table.trial[0]}}))
    assert "width=1" in cli("export", "two", "--to", "b.npz").out
    assert [len(np.load(name)["A"]) for name in ("a.npz", "b.npz")] == [2, 1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mine.mat"], "exists"),
        (["a.pkl"], "Valid: .mat, .npz, .onnx, .pt2"),
        (["a.mat", "--step"], "apply to .pt2 and .onnx"),
        (["a.pt2", "--step", "--length", "4"], "not both"),
        (["a.pt2", "--length", "0"], "from 1 to"),
        (["a.pt2", "--tolerance", "nan"], "tolerance=nan"),
    ],
)
def test_a_bad_export_is_refused_and_touches_nothing(words, message, cli, folder, tmp_path):
    (tmp_path / "mine.mat").write_text("mine")
    run = cli("export", folder, "--to", *words)
    assert run.status == 2 and message in run.err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.mat", "mine")]
