import seqtheory as st
from seqtheory.engine import registry

PLUGIN = """
from dataclasses import dataclass
import seqtheory as st
@dataclass(frozen=True)
class Halving(st.KernelTarget):
    def kernel(self, lags): return 0.5 ** lags
@st.hookimpl
def seqtheory_targets(): return [Halving]
"""


def test_verify_names_the_plugin_that_a_folder_needs(tmp_path, plugins, monkeypatch, cli):
    (tmp_path / "mine.py").write_text(PLUGIN)
    plugins(tmp_path / "mine.py")
    st.sweep("halving", "linear_rnn", width=1, horizon=8, effort="fast", out="runs")
    monkeypatch.setenv(registry.PLUGIN_FILES, "")
    registry._manager.cache_clear()
    registry.entries.cache_clear()
    refused = cli("verify", "runs")
    assert refused.status == 1 and "Add --plugin mine.py" in refused.err and "Did you mean" not in refused.err
    assert cli("verify", "runs", "--plugin", "mine.py").status == 0
