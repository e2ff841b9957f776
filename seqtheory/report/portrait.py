"""The picture of a target, drawn from the preview that the store keeps of it."""

import numpy as np

from seqtheory.analysis.profile import profile_of_preview
from seqtheory.core.study import Chart, Panel, Series
from seqtheory.numerics.arrays import Array, Arrays

MAX_CHANNELS = 4  # More lines in one panel cannot be told apart.
MAX_POINTS = 4096  # Several to each pixel of a panel.
PROFILE = (
    "On the lags shown, the Hankel spectrum governs the width of a linear RNN, the tensor-train ranks that of a linear "
    "CNN, and the temporal-product spectrum the context of an encoder-decoder."
)


def target_chart(label: str, preview: Arrays) -> Chart:
    """The target itself and, where it is linear, its complexity profile."""
    if "scored" in preview:
        return Chart(
            f"The target {label}", "One sequence, with each answer at the step where it is due.", [_task(preview)]
        )
    panels = []
    if "kernel" in preview:
        kernel = preview["kernel"]
        time = np.arange(len(kernel)) * float(preview.get("dt", 1))
        names = [f"input {i} to output {o}" for o, i in np.ndindex(kernel.shape[1:])]
        series = _channels(time, kernel.reshape(len(kernel), -1), names)
        panels.append(Panel("kernel", "time" if "dt" in preview else "lag", "", series, "linear", "linear"))
    if "matrix" in preview:
        rows = np.unique(np.linspace(0, len(preview["matrix"]) - 1, MAX_CHANNELS).astype(int))
        series = _channels(np.arange(preview["matrix"].shape[1]), preview["matrix"][rows].T, [f"t = {t}" for t in rows])
        panels.append(Panel("two-time kernel R[t, s]", "s", "", series, "linear", "linear"))
    if "graph" in preview:
        series = _channels(preview["graph"][:, 0], preview["graph"][:, 1:], [""])
        panels.append(Panel("function", "x", "f(x)", series, "linear", "linear"))
    for key, title in (("x", "input"), ("y", "output")):
        if key in preview:
            names = [f"{title} {channel}" for channel in range(preview[key].shape[1])]
            series = _channels(np.arange(len(preview[key])), preview[key], names)
            panels.append(Panel(title, "step", "", series, "linear", "linear"))
    profile = profile_of_preview(preview)
    caption = f"{PROFILE} {profile.caveat}".strip() if profile else ""
    return Chart(f"The target {label}", caption, panels + (profile.panels() if profile else []))


def _task(preview: Arrays) -> Panel:
    steps, due = np.arange(len(preview["x"])), preview["scored"].astype(bool)
    series = [
        Series("input", steps.tolist(), preview["x"][:, 0].tolist(), "points"),
        Series("answer", steps[due].tolist(), preview["y"][due, 0].tolist(), "points"),
    ]
    return Panel("a sequence", "step", "token or value", series, "linear", "linear")


def _channels(x: Array, values: Array, names: list[str]) -> list[Series]:
    series = []
    for name, y in list(zip(names, values.T, strict=False))[:MAX_CHANNELS]:
        kept = _extremes(y)
        series.append(Series(name if len(names) > 1 else "", x[kept].tolist(), y[kept].tolist(), "line"))
    return series


def _extremes(y: Array) -> Array:
    """The positions of each stretch's least and greatest value, so that thinning hides no spike."""
    if len(y) <= MAX_POINTS:
        return np.arange(len(y))
    stretches = np.array_split(np.arange(len(y)), MAX_POINTS // 2)
    return np.unique([stretch[pick(y[stretch])] for stretch in stretches for pick in (np.argmin, np.argmax)])
