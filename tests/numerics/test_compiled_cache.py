import importlib
import sys

import pytest

INNER = "import numba\nSHIFT = {}\n@numba.njit(inline='always')\ndef scaled(x):\n    return {} * x\n"
MIDDLE = "import numba\nfrom inner import scaled\n@numba.njit\ndef passed(x):\n    return scaled(x)\n"
OUTER = """
from inner import SHIFT
from middle import passed
from seqtheory.numerics.activations import compiled

@compiled
def outer(x):
    return passed(x) + SHIFT
"""


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Import `outer` afresh, as a new process would, after writing `inner`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "middle.py").write_text(MIDDLE)
    (tmp_path / "outer.py").write_text(OUTER)

    def forget():
        for name in ("inner", "middle", "outer"):
            sys.modules.pop(name, None)

    def load(shift, factor):
        forget()
        (tmp_path / "inner.py").write_text(INNER.format(shift, factor))
        importlib.invalidate_caches()
        return importlib.import_module("outer").outer

    yield load
    forget()


def test_a_cached_function_follows_the_sources_that_it_inlines(imported):
    assert imported(0, 2)(1) == 2
    unchanged = imported(0, 2)
    assert unchanged(1) == 2 and unchanged.stats.cache_hits
    assert imported(0, 3)(1) == 3
    assert imported(10, 3)(1) == 13
