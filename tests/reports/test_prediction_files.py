import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, will, will_json, write
from support.runs import TRAIN, brain_for, job

from will.data import sources

PREDICT = ("-c", "net.ini", "--predict", "test.npz")


@pytest.fixture
def trained(monkeypatch):
    """The 20 samples of test.npz are predicted in three chunks."""
    monkeypatch.setattr(sources, "_MOST_SAMPLES", 7)
    will_json("-c", job(), "--train")


def test_npy_holds_what_a_brain_predicts(trained):
    assert will(*PREDICT, "-o", "p.NPY").stdout == "saved p.NPY\n"
    (brain := brain_for()).restore()
    np.testing.assert_array_equal(np.load("p.NPY"), brain.predict("test.npz"), strict=True)


def test_npy_keeps_the_shape_of_images():
    x = np.random.default_rng(0).random((1200, 2, 3, 4), np.float32)
    np.save("x.npy", x)
    inputs = "image_width = 4; image_height = 3; channel = 2"
    common = "train_data_file = x.npy; aem = 1; train_epoches = 1"
    write("net.ini", chain_ini(inputs, "type = conv; channel = 2; window = 1", common=common))
    will_json(*TRAIN, "--predict", "x.npy", "-o", "p.npy")
    (brain := brain_for()).restore()
    assert np.load("p.npy").shape == x.shape
    np.testing.assert_array_equal(np.load("p.npy"), brain.predict(x))


def test_parquet_holds_the_columns_of_the_csv(trained):
    parquet = pytest.importorskip("pyarrow.parquet")
    rows = will_json(*PREDICT, "-o", "p.parquet")["predictions"]
    assert parquet.ParquetFile("p.parquet").num_row_groups == 3
    assert parquet.read_table("p.parquet").to_pylist() == [
        {"sample": row["sample"], "prediction": row["prediction"]}
        | dict(zip("012", row["outputs"], strict=True))
        for row in rows
    ]


@pytest.mark.parametrize(
    ("targets", "names"),
    [((1.5, 2.5), ["prediction_"]), (("=sum", "sample"), ["=sum", "sample_"])],
)
def test_parquet_keeps_types_and_names_each_column_once(targets, names):
    parquet = pytest.importorskip("pyarrow.parquet")
    write("t.csv", "x,prediction\n" + "".join(f"{n % 2},{targets[n % 2]}\n" for n in range(8)))
    common = "train_data_file = t.csv; train_epoches = 1"
    write("net.ini", chain_ini("node = 1", "type = fc; node = auto; active = auto", common=common))
    rows = will_json(*TRAIN, "--predict", "t.csv", "-o", "p.parquet")["predictions"]
    table = parquet.read_table("p.parquet")
    assert table.column_names == ["sample", "prediction", *names]
    assert table["prediction"].to_pylist() == [row["prediction"] for row in rows]


def test_any_text_name_gets_csv(trained):
    text = will(*PREDICT).stdout
    for name in ("p", "p.txt", "p.tsv", "p.v2", "photo.png.csv"):
        will_json(*PREDICT, "-o", name)
        assert Path(name).read_text() == text


@pytest.mark.parametrize("suffix", "png JPG svg xlsx ods wav zip csv.gz npz onnx bin pdf".split())  # noqa: SIM905
def test_a_binary_format_is_refused_before_training(suffix):
    job()
    result = will(*TRAIN, "--predict", "test.npz", "-o", f"out/p.{suffix}")
    assert result.exit_code == 2
    assert "ending in .csv, .npy or .parquet" in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["net.ini", "test.npz", "train.npz"]


@pytest.mark.skipif(os.name == "nt", reason="devices as POSIX has them")
def test_devices_are_written_to(trained):
    with Path(write("log", "earlier\n")).open("a") as log:
        command = [sys.executable, "-m", "will", *PREDICT, "-o", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert Path("log").read_text() == "earlier\n" + will(*PREDICT).stdout
