"""The study's caption is computed from its rows."""

import seqtheory as st
from seqtheory.engine import registry


def test_the_caption_follows_the_rows():
    delay = st.targets.BinaryDelay(lag=2)
    results = st.sweep(delay, st.architectures.RNN("relu"), solver="construct", width=3, bits=[4, 5], horizon=8)
    (chart,) = registry.make("study", "precision_is_memory").charts(results)
    assert "No model with fewer than 2 bits" in chart.caption and "(queue) is exact with 15 bits" in chart.caption
    assert [series.y for series in chart.panels[1].series] == [[15], [2]]


def test_other_rows_give_no_chart():
    results = st.sweep("power_law", "linear_rnn", width=1, horizon=8, effort="fast")
    assert registry.make("study", "precision_is_memory").charts(results) == []
