import sys
from pathlib import Path

import pytest

import seqtheory as st
from seqtheory.engine import registry

HEADER = "from dataclasses import dataclass\nimport seqtheory as st\n"
TARGET = "@dataclass(frozen=True)\nclass {}(st.KernelTarget):\n    def kernel(self, lags): return 0.5 ** lags\n"
HOOK = "@st.hookimpl\ndef {}(): return [{}]\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (TARGET.format("Delay") + HOOK.format("seqtheory_targets", "Delay"), "'delay', which is taken"),
        (TARGET.format("Mine") + HOOK.format("seqtheory_target", "Mine"), "Did you mean 'seqtheory_targets'"),
        ("def seqtheory_targets(): return []", "lacks the decorator"),
        ("import no_such_module", "failed to import: ModuleNotFoundError"),
        (HOOK.format("seqtheory_targets", "1 / 0"), "ZeroDivisionError"),
        (HOOK.format("seqtheory_targets", "int"), "not a subclass"),
        ("class Mine(st.KernelTarget): ...\n" + HOOK.format("seqtheory_targets", "Mine"), "does not define kernel"),
    ],
)
def test_a_faulty_plugin_is_named_and_left_out(tmp_path, plugins, source, message):
    (tmp_path / "faulty.py").write_text(HEADER + source)
    with pytest.raises(st.InputError, match=r"Plugin .*faulty\.py") as raised:
        plugins(tmp_path / "faulty.py")
    assert message in str(raised.value)
    assert registry.entries("target")["delay"].origin == "built-in"


def test_installed_packages_are_found_by_entry_point():
    assert registry.entries("target")["fractional"].origin.startswith("seqtheory-fractional-memory")
    assert registry.entries("architecture")["selective_ssm"].origin.startswith("seqtheory-selective-ssm")


def test_the_plugin_packages_use_only_the_public_names():
    sources = [path.read_text() for path in (Path(__file__).parents[1] / "plugins").glob("*/seqtheory_*/*.py")]
    assert sources
    assert not any("from seqtheory." in source or "import seqtheory." in source for source in sources)


@pytest.mark.parametrize("kind", ["target", "architecture", "solver", "norm", "bound", "law"])
def test_every_built_in_is_an_attribute_that_completion_finds(kind):
    package = getattr(st, f"{kind}s")
    for entry in registry.entries(kind).values():
        if entry.origin == registry.BUILT_IN:
            assert getattr(package, entry.value.__name__) is entry.value
            assert entry.value.__name__ in dir(package)


def test_a_neighbour_is_never_taken_for_another_of_its_name(tmp_path, plugins, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "my_model.py").touch()
        (tmp_path / folder / "plugin.py").write_text("def build():\n    import my_model")
    plugins(tmp_path / "a" / "plugin.py")
    with pytest.raises(st.InputError, match="each have a module 'my_model'"):
        plugins(tmp_path / "b" / "plugin.py")
    sys.path.insert(0, str(tmp_path / "b") + "/.")
    with pytest.raises(st.InputError, match=r"my_model\.py beside it is hidden by"):
        plugins(tmp_path / "a" / "plugin.py")
