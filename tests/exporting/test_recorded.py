"""A recording's names and sample time, from its file to a new file and to the matrices."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy

import seqtheory as st
from seqtheory.exporting.export import export


def measured(rows=240, dt=0.05):
    valve, heat = np.random.default_rng(rows).normal([[50], [-3]], [[10], [0.1]], (2, rows))
    flow = 20 + scipy.signal.lfilter([0, 1], [1, -0.6], valve - 50 + 30 * (heat + 3))
    return pd.DataFrame({"t": dt * np.arange(rows), "valve (%)": valve, "heat": heat, "flow": flow})


@pytest.fixture
def results(untrained, tmp_path):
    measured().to_csv(tmp_path / "rig.csv", index=False)
    target = st.targets.Recording(path=tmp_path / "rig.csv", inputs=["valve (%)", "heat"], outputs="flow")
    untrained("linear_rnn", target, width=2, out=tmp_path / "out")
    (tmp_path / "rig.csv").unlink()
    return st.load(tmp_path / "out")


def test_the_matrices_have_the_files_names_and_sample_time(results, tmp_path):
    file = scipy.io.loadmat(export(results, None, tmp_path / "rig.mat").path, simplify_cells=True)
    assert (file["Ts"], list(file["input_names"]), file["output_names"]) == (0.05, ["valve (%)", "heat"], "flow")


def test_columns_are_found_by_name_in_any_order(results, cli):
    model, new = results.fitted(results.rows[0]["trial"]), measured(20)
    y = model.predict(new[["valve (%)", "heat"]].to_numpy()[None])[0, :, 0]
    assert model.predict(new[new.columns[::-1]])["flow"].tolist() == pytest.approx(y)
    new[["heat", "t", "valve (%)"]].to_csv("new.csv", index=False)
    assert pd.read_csv(io.StringIO(cli("predict", "out", "new.csv").out))["flow"].tolist() == pytest.approx(y)
    new.rename(columns={"heat": "power"}).to_csv("renamed.csv", index=False)
    assert "fitted to the inputs valve (%), heat" in cli("predict", "out", "renamed.csv").err
    assert cli("predict", "out", "renamed.csv", "inputs=[1,power]").out == cli("predict", "out", "new.csv").out
    measured(20, dt=0.1).to_csv("slow.csv", index=False)
    assert "steps of 0.1, and the model's sample time is 0.05" in cli("predict", "out", "slow.csv").err


def test_a_forecast_reads_its_own_series(untrained):
    series = measured()["flow"]
    results = untrained(
        "linear_cnn", st.targets.Recording(y=series.to_numpy(), outputs="flow", ahead=3), width=2, depth=2
    )
    model, (x, _, _) = (
        results.fitted(results.rows[0]["trial"]),
        results.component(results.rows[0]["trial"], "target").rows("test")[0],
    )
    scored, ahead = model.predict(x), model.predict(measured())["flow (3 ahead)"]
    assert ahead[10:-3].tolist() == pytest.approx(scored[13:, 0])


def test_a_recording_without_a_sample_time_keeps_its_key(rig):
    assert "dt" not in rig.spec["parameters"]


@pytest.mark.slow
def test_advice_on_a_frame_predicts_and_exports_its_recommendation(tmp_path):
    advice = st.advise(measured(), inputs=["valve (%)", "heat"], outputs="flow", effort="fast", out=tmp_path / "out")
    new = measured(60)
    assert advice.predict(new)["flow"][30:].tolist() == pytest.approx(new["flow"][30:].tolist(), abs=1e-3)
    exported = export(tmp_path / "out", None, tmp_path / "rig.npz")
    file = np.load(exported.path)
    assert (exported.trial, file["dt"]) == (advice.recommended.trial, 0.05)
    assert np.abs(np.linalg.eigvals(file["A"])).max() == pytest.approx(0.6, abs=1e-4)
