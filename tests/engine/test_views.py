"""No file of the user's is replaced, and a shared folder tells no more than its trials used."""

import errno
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import seqtheory as st
from seqtheory.engine.store import without_folders

QUICK = ("budget.width=1", "horizon=16", "effort=fast", "logger=none")


@pytest.mark.parametrize("name", ["results.csv", "report.html", "store.json"])
def test_a_users_file_stops_a_sweep_before_any_work(cli, tmp_path, name):
    (tmp_path / name).write_text("mine")
    run = cli(*QUICK, "out=.")
    assert (run.status, f"{name} was not written by seqtheory" in run.err) == (2, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_the_library_spares_them_too(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(st.InputError, match=r"results\.csv"):
        st.sweep("delay", "linear_rnn", width=1, effort="fast", out=tmp_path)
    with pytest.raises(st.InputError, match=r"report\.html"):
        st.write_report(st.sweep("delay", "linear_rnn", width=1, effort="fast"), tmp_path)
    assert {path.read_text() for path in tmp_path.iterdir()} == {"mine"}


def test_a_report_goes_around_a_users_tables_keeps_edits_and_mends_figures(cli, tmp_path):
    mine = [tmp_path / name for name in ("tables/summary.tex", "records/notes.json", ".lock")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert cli(*QUICK, "out=.").status == 0
    assert (tmp_path / "tables/summary_2.tex").exists()
    figure = next(tmp_path.glob("figures/*.png"))
    intact, table = figure.read_bytes(), (tmp_path / "results.csv").read_text()
    figure.write_bytes(intact[:100])
    (tmp_path / "results.csv").write_text("my notes")
    run = cli(*QUICK, "out=.")
    assert (run.status, "That version is kept" in run.err) == (0, True)
    assert (figure.read_bytes(), (tmp_path / "results.csv").read_text()) == (intact, table)
    assert [path.read_text() for path in tmp_path.glob("replaced/results-*.csv")] == ["my notes"]
    assert {path.read_text() for path in mine} == {"mine"}


def test_a_shared_folder_holds_no_unused_column_and_no_absolute_path(cli, tmp_path):
    file, x = tmp_path / "my data" / "plant.csv", np.random.default_rng(0).standard_normal(400)
    file.parent.mkdir()
    rows = np.column_stack([x, np.roll(x, 1), np.full(400, 987654.25)])
    np.savetxt(file, rows, "%.6f", ",", header="u,y,salary", comments="")
    target = "target=recording", f"target.path='{file}'", "target.inputs=u", "target.outputs=y"
    run = cli("-m", *target, "architecture=esn", "budget.width=4", "effort=fast", f"out={tmp_path}/out")
    assert run.status == 0, run.err
    for path in (path for path in (tmp_path / "out").rglob("*") if path.is_file()):
        for secret in (b"salary", b"987654.25", np.float64(987654.25).tobytes(), str(tmp_path).encode()):
            assert secret not in path.read_bytes(), (path, secret)
    file.unlink()
    assert st.verify("out") == []


def test_a_failure_names_no_folder(tmp_path):
    @dataclass(frozen=True)
    class Failing(st.Solver):
        def declines(self, problem):
            return None

        def solve(self, problem, jobs, runtime):
            open(tmp_path / "my data" / "absent.txt")  # noqa: SIM115

    with pytest.warns(RuntimeWarning, match=r"absent\.txt"):
        (record,) = st.sweep("delay", "linear_rnn", width=1, solver=Failing(), out=tmp_path).failures
    assert '"test_views.py", line' in record["traceback"]
    assert "/" not in record["reason"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cwd: /home/some one/work", "cwd: work"),
        ("- target.path=/data/a.csv", "- target.path=a.csv"),
        ("from /a/b.csv to /c/d.csv", "from b.csv to d.csv"),
        ("1 / x / y, hydra/launcher and pkg://a/b", "1 / x / y, hydra/launcher and pkg://a/b"),
    ],
)
def test_only_folders_are_cut(text, expected):
    assert without_folders(text) == expected


def test_dollar_braces_in_a_file_name_or_a_default_stay_text(cli, tmp_path, plugins):
    @dataclass(frozen=True)
    class Noted(st.KernelTarget):
        note: str = r"${oc.env:HOME} \${x} ${"

        def kernel(self, lags):
            return 0.5**lags

    plugins(SimpleNamespace(seqtheory_targets=st.hookimpl(lambda: [Noted])))
    assert cli("target=noted", *QUICK, "report=false", "out=a").status == 0
    assert list(st.load("a").table["target.note"]) == [Noted.note]
    for name in ("${out}.npy", "a, ${b.npy"):
        np.save(tmp_path / name, np.ones(16))
        run = cli("target=kernel_file", f"target.path={name}", *QUICK, "report=false", f"out=b{ord(name[0])}")
        assert (run.status, name in run.out) == (0, True), run.err


@pytest.mark.parametrize("code", [errno.EACCES, errno.EROFS])
def test_a_reused_sweep_needs_no_write(tmp_path, monkeypatch, code):
    def sweep(states):
        return st.sweep("power_law", "linear_rnn", states=states, horizon=16, effort="fast", out=tmp_path)

    def refuse(*arguments):
        raise OSError(code, "read-only")

    first = sweep(2)
    monkeypatch.setattr("seqtheory.engine.store.write_atomically", refuse)  # Permissions would not stop root.
    monkeypatch.setattr("seqtheory.engine.views.lock", refuse)
    assert sweep(2).table.equals(first.table)
    with pytest.raises(OSError, match="read-only"):
        sweep(3)
