"""A built-in's numbers move only with its `revision`; otherwise a store would serve stale results as today's."""

import dataclasses

import numpy as np
import pytest

import seqtheory as st
from seqtheory.engine import registry

from . import record, values
from .cases import CASES

RECORDED = values.read()


@pytest.mark.parametrize("name", CASES)
def test_numbers_move_only_with_a_revision(name, tmp_path):
    quantities = dict(CASES[name].quantities(tmp_path))
    entry = RECORDED.get(name)
    if messages := values.moved(name, quantities, entry):
        pytest.fail("\n".join(messages), pytrace=False)

    assert entry, f"{name} is new: run scripts/golden"
    wanted = values.updated(quantities, entry)
    assert wanted["revisions"] == entry["revisions"], f"{name} was recorded at other revisions: run scripts/golden"
    assert wanted["numbers"] == entry["numbers"], f"{name} gained or lost a quantity: run scripts/golden"


def test_every_entry_has_its_case():
    assert not RECORDED.keys() - CASES.keys(), "cases were removed: run scripts/golden"


def is_covered(kind, name):
    """A bound must give a value somewhere, a solver or norm must take part, and the others have their own case."""
    entries = [entry for case, entry in RECORDED.items() if case in CASES]
    if kind == "bound":
        return any(number != "nan" for entry in entries for number in entry["numbers"].get(f"bound.{name}", []))
    if kind in ("solver", "norm"):
        return any(f"{kind} {name}" in entry["revisions"] for entry in entries)
    return f"{kind} {name}" in RECORDED.get(f"{kind}/{name}", {}).get("revisions", {})


@pytest.mark.parametrize("kind", ["target", "law", "architecture", "solver", "norm", "bound"])
def test_every_built_in_has_a_case(kind):
    built_in = [name for name, entry in registry.entries(kind).items() if entry.origin == registry.BUILT_IN]
    missing = [name for name in built_in if not is_covered(kind, name)]
    assert not missing, f"no golden case for the {kind} {missing}: add one under cases/, then run scripts/golden"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy of the values for the script to write to."""
    path = tmp_path / "values.json"
    path.write_bytes(values.PATH.read_bytes())
    monkeypatch.setattr(values, "PATH", path)
    return path


def raise_revision(monkeypatch, cls):
    monkeypatch.setattr(cls, "revision", cls.revision + 1)


def test_the_script_records_moved_numbers_only_under_a_new_revision(copy, monkeypatch, capsys):
    before = copy.read_text()
    monkeypatch.setattr(st.laws.Sinusoids, "draw", lambda self, rng, shape: np.ones(shape))
    assert record.main(["law/"]) == 1
    assert "law sinusoids's numbers moved" in capsys.readouterr().err
    assert copy.read_text() == before

    raise_revision(monkeypatch, st.laws.Sinusoids)
    assert record.main(["law/"]) == 0
    (line,) = set(copy.read_text().splitlines()) - set(before.splitlines())
    assert line.startswith('"law/sinusoids"')


def test_a_revised_solver_does_not_excuse_a_moved_bound(copy, monkeypatch, capsys):
    evaluate = st.bounds.WeightedHankel.evaluate

    def halved(self, problem, budget):
        claim = evaluate(self, problem, budget)
        return dataclasses.replace(claim, value=claim.value / 2)

    monkeypatch.setattr(st.bounds.WeightedHankel, "evaluate", halved)
    raise_revision(monkeypatch, st.solvers.HankelRealisation)
    assert record.main(["linear_rnn/l2-fast"]) == 1
    assert "bound weighted_hankel's numbers moved" in capsys.readouterr().err


def test_the_script_drops_a_removed_case(copy, monkeypatch):
    monkeypatch.delitem(CASES, "law/uniform")
    assert record.main(["law/gaussian"]) == 0
    assert "law/uniform" not in values.read()
