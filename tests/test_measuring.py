import math

import numpy as np
import pytest
import scipy
import torch
from torch import nn

import seqtheory as st
from seqtheory.measuring import measure

FEW = {"name": "l2", "steps": 1}
HALF = st.targets.Exponential(0.5)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Leaky(nn.Module):
    """y = sum of h, where h(t) = poles h(t-1) + gains x(t)."""

    def __init__(self, poles, gains):
        super().__init__()
        self.poles, self.gains = nn.Parameter(torch.tensor(poles)), nn.Parameter(torch.tensor(gains))

    def advance(self, state, x):
        state = self.gains * x + (0 if state is None else self.poles * state)
        return state.sum(-1, keepdim=True), state

    def forward(self, x):
        state, outputs = None, []
        for current in x.unbind(1):
            y, state = self.advance(state, current)
            outputs.append(y)
        return torch.stack(outputs, 1)


class Stepped(Leaky):
    def step(self, state, x):
        return self.advance(state, x)


class Recurrent(nn.Module):
    def __init__(self, cls=nn.LSTM, width=2):
        super().__init__()
        self.layer, self.drop, self.last = cls(1, width, batch_first=True), nn.Dropout(), nn.Linear(width, 1)

    def forward(self, x):
        return self.last(self.drop(self.layer(x)[0]))


class LastToken(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.eye(2))

    def forward(self, tokens):
        return self.table(tokens.cumsum(1) % 2)


def affine(size):
    return st.State(size=size, affine=True, continuous=True)


def test_the_error_at_each_horizon_is_the_closed_form():
    table = measure(Leaky([0.5], [1.25]), HALF, horizon=[2, 16], label="mine").table
    for row in table.itertuples():
        true = 0.25 * np.linalg.norm(HALF.taps(row.horizon))
        assert row.error == pytest.approx(true, abs=4 * row.error_se)
    described = table[["architecture", "solver", "parameters", "layout"]].drop_duplicates().to_numpy().tolist()
    assert described == [["mine", "measured", 2, "batch_first"]]
    assert table[["seed", "width", "states", "lower"]].isna().all(axis=None)


def test_a_declared_state_brings_its_bounds_in_each_norm():
    delay = st.targets.Delay(4)
    table = measure(Leaky([0.5], [0.1]), delay, state=affine(1), horizon=16, norm=[FEW, "hinf"], effort="fast").table
    lower = dict(zip(table.lower_source, table.lower, strict=True))
    assert lower == pytest.approx({"N1": 1, "N3": math.sqrt(1 - 1 / 4)}, rel=1e-3)
    assert (table.states == 1).all() and table.state_evidence.str.contains("miss faint states").all()


@pytest.mark.parametrize(
    ("module", "state", "evidence"),
    [
        (lambda: Leaky([0.5, -0.5, 0.1], [1.0, 1.0, 1e-4]), 2, "Jacobian"),
        (lambda: Recurrent(width=40), 79, "layers carry 80 numbers"),
        (Recurrent, affine(4), "centred table"),
        (lambda: Stepped([0.5] * 70, [0.1] * 70), 69, "carries 70 numbers"),
        (lambda: Leaky([0.5], [1.0]), st.State(size=1, bits=4), "needs a step"),
    ],
)
def test_a_refuted_declaration_leaves_no_row(module, state, evidence, tmp_path):
    with torch.no_grad(), pytest.raises(st.InputError, match=f"refuted: .*{evidence}"):
        measure(module(), "wiener", state=state, horizon=16, out=tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


class Delayed(nn.Module):
    def forward(self, x):
        return nn.functional.pad(x, (0, 0, 80, 0))[:, :-80]


def test_a_declaration_that_escapes_the_ranks_is_refuted_by_its_bound(tmp_path):
    options = {"target": st.targets.Delay(80), "norm": FEW, "effort": "fast", "out": tmp_path}
    (row,) = measure(Delayed(), state=affine(65), horizon=32, **options).rows
    assert "not tested" in row["state_evidence"]
    measure(Delayed(), horizon=32, **options)
    with pytest.raises(st.InputError, match=r"refuted: the error .* is below the lower bound"):
        measure(Delayed(), state=affine(65), horizon=160, **options)
    assert st.load(tmp_path).table.states.isna().tolist() == [True]
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 2


def test_bits_round_the_state_that_step_shows():
    results = measure(Stepped([0.5], [1.0]), HALF, state=1, bits=[None, 2], horizon=16, norm=FEW)
    rounded, exact = sorted(results.rows, key=lambda row: -row["error"])
    assert exact["error"] < 1e-12 and rounded["bits"] == 2 and rounded["lower_source"] == "N2"
    assert rounded["lower"] < rounded["error"] < 3 * rounded["lower"]
    assert not st.verify(results)


def test_a_language_model_takes_indices_and_gives_logits():
    (row,) = measure(LastToken(), "parity", horizon=16, norm={"name": "error_rate", "steps": 1}).rows
    assert row["error"] == 0 and row["norm"] == "error_rate"


class Positional(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(16))
        self.gain = nn.Parameter(torch.ones(1, dtype=torch.complex128))

    def forward(self, x):
        steps = x.shape[1]
        return self.mask[:steps, :steps].softmax(-1) @ x * self.gain.real.to(x.dtype)


def test_a_short_table_of_positions_an_infinite_mask_and_complex_weights(tmp_path):
    (row,) = measure(Positional(), st.targets.Delay(0), horizon=16, norm=FEW, out=tmp_path).rows
    assert (row["status"], row["parameters"], row["time_invariant"]) == ("ok", 2, False)
    assert row["error"] == pytest.approx(math.sqrt(15 / 16), abs=4 * row["error_se"])


def test_a_recording_is_scored_in_its_own_units():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    x = 300 + 20 * x
    clean = scipy.signal.lfilter([2.0], [1, -0.5], x)
    recording = st.targets.Recording(x, clean + noise, test_from=150, warmup=0)
    results = measure(Stepped([0.5], [2.0]), recording, state=1, bits=[None, 24])
    assert results.table.error.tolist() == pytest.approx([np.sqrt(np.mean(noise[150:] ** 2))] * 2, rel=1e-3)
    assert results.table.held_out.str.startswith("unknown").all()
    model, inputs = results.model(results.rows[0]["trial"]), torch.tensor(x[None, :, None])
    assert model(inputs).ravel().numpy() == pytest.approx(clean)
    assert model.step(None, inputs[:, 0])[0].item() == pytest.approx(clean[0])


def test_rows_share_a_folder_and_follow_the_weights(tmp_path):
    student, options = Recurrent(nn.GRU), {"horizon": 16, "norm": FEW, "out": tmp_path}
    first = measure(student, "wiener", state=2, **options)
    assert measure(student, "wiener", state=2, **options).reused == 1 and not st.verify(first)
    assert student.training and student.last.bias.dtype == torch.float32
    bias = student.last.bias.detach().numpy().copy()
    nn.init.constant_(student.last.bias, 9.0)
    assert measure(student, "wiener", state=2, **options).table.error[0] > 8

    loaded = st.load(tmp_path)
    assert loaded.table.architecture.nunique() == 2
    assert loaded.fitted(first.table.trial[0]).weights["inner.last.bias"] == bias
    assert all("no code of the module Recurrent" in defect.message for defect in st.verify(loaded))


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("square", {}, "sequence targets"),
        ("wiener", {"state": "4"}, "expected an st.State"),
        ("wiener", {"state": -1}, "integer from 0"),
        ("wiener", {"label": ""}, "one line"),
        ("wiener", {"layout": "nlc"}, "Unknown layout"),
        ("wiener", {"bits": 4, "state": 4}, "step"),
        ("wiener", {"norm": "hinf"}, "needs a linear target"),
        (st.targets.Kernel(np.ones((4, 2, 1))), {}, "gives 1 outputs"),
        (st.targets.Kernel(np.ones((4, 1, 2))), {}, "runs in no layout"),
    ],
)
def test_bad_input(target, options, message):
    with pytest.raises(st.InputError, match=message):
        measure(Recurrent(), target, **options)


def test_a_forecaster_that_reads_ahead_is_refused():
    series = st.targets.Recording(y=np.random.default_rng(0).normal(size=200))
    with pytest.raises(st.InputError, match="later inputs"):
        measure(nn.Conv1d(1, 1, 3, padding="same"), series)


@pytest.mark.slow
def test_the_report_shows_a_measured_model_beside_a_constructed_one(tmp_path):
    st.sweep("wiener", "state_affine", solver="construct", width=1, effort="fast", horizon=16, out=tmp_path)
    measure(Recurrent(), "wiener", label="<b>mine</b>", state=4, horizon=16, out=tmp_path)
    page = st.write_report(tmp_path).read_text()
    assert "&lt;b&gt;mine" in page and "<b>mine" not in page and "state_affine" in page


def test_a_modules_key_is_the_same_in_a_script_and_in_cells_and_ignores_unrelated_globals():
    header = "from torch import nn\n"
    body = (
        "class Net(nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.readout = nn.Conv1d(1, 1, 2) if self.training else nn.Identity()\n"
        "    def forward(self, x):\n"
        "        return gain * self.readout(nn.functional.pad(x, (1, 0)))\n"
    )

    def key(*cells, **variables):
        namespace = {"__name__": "__main__", "gain": 1.0, **variables}
        for cell in cells:
            exec(cell, namespace)
        torch.manual_seed(0)
        return st.targets.Module(namespace["Net"]()).spec

    assert key(header + body) == key(header, body) == key(header, body, readout=2)
    assert key(header, body) != key(header, body, gain=2.0)


def test_a_compressed_layer_can_be_measured():
    kernel = 1 / (1 + np.arange(32))
    compressed = st.compress(kernel[None], states=2)
    (row,) = st.measure(compressed.layer, st.targets.Kernel(kernel), effort="fast").rows
    assert row["error"] == pytest.approx(compressed.error, rel=0.1)
