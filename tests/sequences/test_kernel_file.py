import numpy as np
import pytest
from scipy import io
from scipy.io import wavfile

import seqtheory as st

KernelFile = st.targets.KernelFile
RHO = np.round(np.column_stack([0.8 ** np.arange(12), -(0.5 ** np.arange(12))]), 6)


def text_file(folder, columns, header=""):
    path = folder / "kernel.csv"
    np.savetxt(path, np.column_stack(columns), delimiter=",", header=header, comments="", fmt="%.6f")
    return path


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.array([0, 128, 192], np.uint8), [-1, 0, 0.5]),
        (np.array([-32768, 0, 16384], np.int16), [-1, 0, 0.5]),
        (np.array([-(2**31), 0, 2**30], np.int32), [-1, 0, 0.5]),
        (np.array([-2, 0, 0.5], np.float32), [-2, 0, 0.5]),
    ],
)
def test_sound_is_scaled_to_full_range(tmp_path, stored, expected):
    wavfile.write(tmp_path / "a.wav", 8000, stored)
    target = KernelFile(tmp_path / "a.wav")
    assert target.table.ravel().tolist() == expected
    assert target.preview(3)["dt"] == 1 / 8000


def test_a_cut_off_sound_file_is_refused(tmp_path):
    path = tmp_path / "a.wav"
    wavfile.write(path, 8000, np.ones(100, np.int16))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(st.InputError, match="cannot be read"):
        KernelFile(path)


def test_arrays_of_one_two_and_three_axes(tmp_path):
    cube = np.random.default_rng(0).standard_normal((10, 2, 3))
    for stored, shape in [(RHO[:, 0], (12, 1, 1)), (RHO, (12, 2, 1)), (cube, (10, 2, 3))]:
        np.save(tmp_path / "a.npy", stored)
        assert np.array_equal(KernelFile(tmp_path / "a.npy").table, stored.reshape(shape))
    io.savemat(tmp_path / "a.mat", {"h": RHO[:, 0], "fs": 100, "t": np.arange(12) / 100})
    assert np.array_equal(KernelFile(tmp_path / "a.mat").table.ravel(), RHO[:, 0])
    np.savez(tmp_path / "a.npz", first=cube, second=2 * cube)
    assert np.array_equal(KernelFile(tmp_path / "a.npz", columns="second").table, 2 * cube)
    with pytest.raises(st.InputError, match="Choose one"):
        KernelFile(tmp_path / "a.npz")


def test_columns_run_through_the_inputs_first(tmp_path):
    taps = np.round(np.random.default_rng(0).standard_normal((9, 2, 3)), 6)
    path = text_file(tmp_path, [taps.reshape(9, 6)])
    assert KernelFile(path, inputs=3).table == pytest.approx(taps)
    with pytest.raises(st.InputError, match="does not divide"):
        KernelFile(path, inputs=4)


@pytest.mark.parametrize("times", [np.arange(12), np.arange(1, 13), np.arange(12) / 44100])
@pytest.mark.parametrize("header", ["", "time,left,right", "k,left,right"])
def test_a_time_column_is_no_channel(tmp_path, caplog, times, header):
    assert KernelFile(text_file(tmp_path, [times, RHO], header)).table[:, :, 0] == pytest.approx(RHO)
    assert "counts time" in caplog.text


def test_a_last_column_of_times_and_a_column_of_remarks_are_left_out(tmp_path):
    path = tmp_path / "kernel.csv"
    path.write_text("h;note;when\n" + "".join(f"{h};checked;{k / 4}\n" for k, h in enumerate(RHO[:, 0])))
    assert KernelFile(path).table.ravel() == pytest.approx(RHO[:, 0])


def test_a_kernel_that_rises_to_zero_is_no_time_column(tmp_path):
    slow = -(0.999 ** np.arange(12))
    assert KernelFile(text_file(tmp_path, [slow, RHO])).table.shape == (12, 3, 1)


def test_one_line_of_numbers_is_one_channel(tmp_path):
    assert KernelFile(text_file(tmp_path, [RHO[None, :, 0]])).table.shape == (12, 1, 1)


@pytest.mark.parametrize(
    ("columns", "header", "message"),
    [
        ([np.delete(np.arange(13), 5), RHO], "", "goes from 4 to 6"),
        ([np.arange(12) ** 2, RHO], "lag,a,b", "equal steps"),
        ([np.arange(12)[::-1], RHO], "time,a,b", "rising order"),
        ([np.arange(12) ** 2, RHO], "", "Which columns"),
        ([RHO.T], "", "Which columns"),
        ([np.where(np.arange(12) == 3, np.nan, 1)], "", "row 3"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, columns, header, message):
    with pytest.raises(st.InputError, match=message):
        KernelFile(text_file(tmp_path, columns, header))


def test_measured_responses(public_data):
    head = KernelFile(public_data / "hrir30.wav")
    assert head.table.shape == (512, 2, 1)
    assert 0.1 < np.abs(head.table).max() <= 1
    assert np.array_equal(KernelFile(public_data / "hrir30.wav", columns=1).table, head.table[:, 1:])
    assert KernelFile(public_data / "rir_clap.wav").horizon(None, "l2") == 44100
