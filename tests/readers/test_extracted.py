"""A target's `extracted()` gives the same numbers from arrays alone, and holds nothing that the target does not use."""

import numpy as np
import pandas as pd
import pytest
from scipy import io
from scipy.io import wavfile

import seqtheory as st
from seqtheory.engine import registry

T = st.targets
SECRET = 123456.0
RNG = np.random.default_rng(0)
U = RNG.normal(size=(400, 2))
Y = np.convolve(U[:, 0] - U[:, 1], 0.7 ** np.arange(20))[:400] + 0.1 * RNG.normal(size=400)
RIG = pd.DataFrame({"a": U[:, 0], "b": U[:, 1], "level": Y, "run": np.arange(400) // 150, "salary": SECRET})
ROLES = {"inputs": ["b", "a"], "outputs": "level"}
A, B, C = np.array([[0.9, 0.3], [-0.3, 0.8]]), RNG.normal(size=(2, 2)), RNG.normal(size=(3, 2))


def recording(**options):
    def make(folder):
        RIG.to_csv(folder / "rig.csv", index=False)
        RIG[::-1][:90].to_csv(folder / "other.csv", index=False)
        files = {key: folder / options[key] for key in options.keys() & {"test_path"}}
        return T.Recording(path=folder / "rig.csv", **ROLES | options | files)

    return make


def table_of_taps(folder):
    pd.DataFrame({"t": np.arange(40) / 8, "h": Y[:40], "salary": SECRET}).to_csv(folder / "h.csv", index=False)
    return T.KernelFile(folder / "h.csv", columns="h")


def sound(folder):
    wavfile.write(folder / "h.wav", 8000, np.column_stack([U[:30], np.full(30, SECRET)]))
    return T.KernelFile(folder / "h.wav", columns=[0, 1], inputs=2, zero_tail=True)


def system(variables, **options):
    def make(folder):
        io.savemat(folder / "plant.mat", {"B": B, "C": C, "salary": SECRET} | variables)
        return T.StateSpace(folder / "plant.mat", **options)

    return make


TARGETS = {
    "recording": recording(),
    "experiments": recording(experiment="run"),
    "test file": recording(test_path="other.csv", test_from=20),
    "test columns": recording(inputs="a", test_inputs="b", test_outputs="level"),
    "forecast": recording(inputs=[], ahead=3, test_path="other.csv"),
    "stretches": recording(train_rows="120:250", validation_rows="20:60", test_rows="70:110", warmup=3),
    "fold 0": recording(fold=0),
    "fold 2": recording(fold=2, experiment="run"),
    "taps": table_of_taps,
    "sound": sound,
    "discrete": system({"A": A, "Ts": 0.5, "D": np.ones((3, 2))}),
    "unknown step": system({"A": A, "Ts": -1}),
    "descriptor": system({"A": A - 2 * np.eye(2), "E": np.eye(2) + 0.1 * A}, dt=0.1),
}


def numbers(target):
    found = [target.signature, target.preview(20), target.sample(np.random.default_rng(0), 2, 16)]
    if isinstance(target, T.Recording):
        segments = [target.segments(split) for split in ("train", "validation", "test")]
        return [*found, segments, target.units, target.input_names, target.output_names, target.is_forecast]
    found += [target.taps(25), target.known_lags, target.tail(7, 1), target.tail(7, 2)]
    return [*found, target.hankel_singular_values()] if isinstance(target, T.StateSpace) else found


@pytest.mark.parametrize("name", TARGETS)
def test_the_extracted_target_is_equal_and_holds_only_used_arrays(name, tmp_path):
    target = TARGETS[name](tmp_path)
    extracted = target.extracted()
    for _, data in extracted.attachments():
        assert isinstance(data, np.ndarray) and SECRET not in data
    assert "salary" not in str(extracted.spec) and str(tmp_path) not in str(extracted.spec)
    rebuilt = registry.make("target", {"name": extracted.name, **extracted.parameters()})
    np.testing.assert_equal(numbers(rebuilt), numbers(target))
    assert extracted.extracted().spec == extracted.spec


@pytest.mark.parametrize("name", ["stretches", "sound", "descriptor"])
def test_a_folder_holds_only_the_extracted_target_and_gives_the_same_numbers(name, tmp_path):
    target, out = TARGETS[name](tmp_path), tmp_path / "out"
    first = st.sweep(target, "linear_rnn", width=1, effort="fast", out=out).table
    assert not any(SECRET in np.load(file) for file in (out / "data").iterdir())
    assert st.verify(out) == []
    second = st.sweep(st.load(out).problem(first.trial[0]).target, "linear_rnn", width=1, effort="fast").table
    pd.testing.assert_frame_equal(*(table[["error", "lower"]] for table in (first, second)), check_exact=True)


def test_rows_that_no_split_reads_are_blank(tmp_path):
    blank = np.flatnonzero(TARGETS["stretches"](tmp_path).extracted().y == 0)
    assert blank.tolist() == [*range(110, 120), *range(250, 400)]
    assert np.flatnonzero(TARGETS["fold 0"](tmp_path).extracted().y == 0).tolist() == [*range(320, 400)]


@pytest.mark.parametrize("name", ["test file", "taps", "sound", "discrete"])
def test_a_file_rewritten_afterwards_changes_nothing(name, tmp_path):
    first, untouched = TARGETS[name](tmp_path), TARGETS[name](tmp_path)
    expected = numbers(first), first.spec, first.extracted().spec
    for file in tmp_path.iterdir():
        file.write_text("1,2\n")
    np.testing.assert_equal((numbers(untouched), untouched.spec, untouched.extracted().spec), expected)


def test_a_system_needs_either_a_file_or_its_arrays(tmp_path):
    assert T.StateSpace(A=0.5, B=2, C=3).taps(3).ravel() == pytest.approx([6, 3, 1.5])
    for given in ({}, {"A": A, "B": B}, {"path": system({"A": A})(tmp_path).path, "A": A, "B": B, "C": C}):
        with pytest.raises(st.InputError, match=r"needs a value for target\.path, or else the arrays A, B and C"):
            T.StateSpace(**given)
    with pytest.raises(st.InputError, match="the system: B has shape"):
        T.StateSpace(A=A, B=C, C=C)
