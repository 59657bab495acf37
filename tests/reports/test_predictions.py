import csv
import io
import math
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from support import assert_close, chain_ini, model_of, will, will_json, write
from support.data import schema_of

from will.data.dataset import Dataset
from will.data.options import DataOptions
from will.reports.predictions import Predictions


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def predicted(outputs, names=None, **keys):
    """The CSV of a net that passes its input on."""
    x, schema = np.array(outputs, float)[:, None, None], schema_of(keys)
    model = model_of(chain_ini(f"node = {x.shape[-1]}", "type = direct"), batch=2)
    predictions = Predictions(
        model, schema, Dataset.of("d", x, schema=schema, names=names), False, DataOptions()
    )
    return rows_of("\n".join(predictions.csv_lines()))


@pytest.fixture
def run():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(11, 4)), np.arange(11) % 3
    np.savez("d.npz", x=x, y=y)
    np.savez("new.npz", x=x[:2])
    common = "train_data_file = d.npz; test_data_file = d.npz; train_epoches = 2; batch = 4"
    write("n.ini", chain_ini("node = 4", "type = fc; node = 3; active = softmax", common=common))
    return will_json("-c", "n.ini", "--train") | {"x": x, "y": y}


def test_a_checkpoint_alone_predicts_what_its_weights_say(run):
    Path("n.ini").unlink()
    result = will("-m", run["checkpoint"], "--predict", "d.npz")
    header, *rows = rows_of(result.stdout)
    assert header == ["sample", "prediction", "0", "1", "2"]
    assert [row[0] for row in rows] == list(map(str, range(1, 12)))
    stored = safetensors.numpy.load_file(run["checkpoint"])
    odds = np.exp(run["x"] @ stored["layer_out.weight"].T + stored["layer_out.bias"])
    assert_close([row[2:] for row in rows], odds / odds.sum(1, keepdims=True), 1e-5)
    assert np.mean([int(row[1]) for row in rows] == run["y"]) == run["test_accuracy"]


def test_stdout_the_file_and_json_agree(run):
    arguments = ("-c", "n.ini", "--predict", "new.npz", "--predict", "d.npz")
    text = will(*arguments).stdout
    facts = will_json(*arguments, "-o", "out/p.csv")
    assert Path("out/p.csv").read_text() == text
    rows = rows_of(text)[1:]
    assert [row[0] for row in rows[:3]] == ["new.npz:1", "new.npz:2", "d.npz:1"]
    assert [row[:2] for row in rows] == [
        [p["sample"], p["prediction"]] for p in facts["predictions"]
    ]
    assert_close([row[2:] for row in rows], [p["outputs"] for p in facts["predictions"]], 1e-6)


def test_plain_weights_predict_numbered_classes(run):
    safetensors.numpy.save_file(safetensors.numpy.load_file(run["checkpoint"]), "plain.safetensors")
    arguments = ("-c", "n.ini", "--predict", "new.npz")
    Path("d.npz").unlink()
    assert will(*arguments, "-m", "plain.safetensors").stdout == will(*arguments).stdout != ""


def test_images_are_named_by_path_and_classes_by_folder():
    for name, shade in (("=dark/a", 0), ("=dark/b", 20), ("light/a", 255), ("light/b", 230)):
        Path("pics", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (5, 4), shade).save(f"pics/{name}.png")
    common = "train_data_file = pics; train_epoches = 20; learn_rate_base = 0.5"
    ini = chain_ini("image_width = 2", "type = fc; node = 1; active = sigmoid", common=common)
    checkpoint = will_json("-c", write("n.ini", ini), "--train")["checkpoint"]
    header, *rows = rows_of(will("-m", checkpoint, "--predict", "pics").stdout)
    assert header == ["sample", "prediction", "light"]
    assert [row[1] for row in rows] == ["'=dark", "'=dark", "light", "light"]
    assert Path(rows[2][0]) == Path("pics/light/a.png")


def test_a_table_is_regressed_in_its_own_units_whatever_its_column_order():
    rows = [f"{n},{'ab'[n % 2]},{1e5 + 500 * n + 3000 * (n % 2)}" for n in range(20)]
    write("t.csv", "\n".join(["rooms,area,price", *rows]))
    common = "train_data_file = t.csv; test_data_file = t.csv; learn_rate_base = 0.1; momentum = 0"
    ini = chain_ini(
        "node = 3", "type = fc; node = 1", common=f"{common}; train_epoches = 20; batch = 2"
    )
    facts = will_json("-c", write("n.ini", ini), "--train")
    assert facts["test_mae"] < 1
    assert facts["test_r2"] > 0.9999
    result = will("-m", facts["checkpoint"], "--predict", write("new.csv", "area,rooms\nb,30\n"))
    header, row = rows_of(result.stdout)
    assert header == ["sample", "prediction", "price"]
    assert float(row[1]) == pytest.approx(118000, abs=5)


def test_the_output_never_replaces_an_input(run):
    for name in ("./d.npz", "n.ini", run["checkpoint"]):
        before = Path(name).read_bytes()
        assert will("-c", "n.ini", "--predict", "d.npz", "-o", name).exit_code == 2
        assert Path(name).read_bytes() == before


def test_a_bad_path_prints_no_rows(run):
    result = will("-c", "n.ini", "--predict", "d.npz", "--predict", "missing.png")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "missing.png" in result.stderr


@pytest.mark.parametrize(
    "name", ["=1+1", "+a", "-2+3", "@SUM(A1)", "\tx", " =1", "\uff1d1", '=a,"b']
)
def test_formulas_stay_text(name):
    safe = f"'{name}"
    assert predicted([[1, 0]], [name], classes=[name, "b"]) == [
        ["sample", "prediction", safe, "b"],
        [safe, safe, "1", "0"],
    ]


@pytest.mark.parametrize("name", ["-1", "+2.5", "a=b", "a;=b", 'a,"b"\nc', "猫"])
def test_other_names_are_kept(name):
    assert predicted([[1, 0]], [name], classes=[name, "b"])[1] == [name, name, "1", "0"]


def test_one_output_names_either_class_and_nan_none():
    assert predicted([[0.25], [0.75], [math.nan]], classes=["no", "yes"]) == [
        ["sample", "prediction", "yes"],
        ["1", "no", "0.25"],
        ["2", "yes", "0.75"],
        ["3", "", "nan"],
    ]


def test_regressions_come_in_the_targets_units():
    scaling = {"mean": [1e9], "deviation": [2.0]}
    assert predicted([[-0.25]], target_names=["price"], target_scaling=scaling) == [
        ["sample", "prediction", "price"],
        ["1", "999999999.5", "999999999.5"],
    ]
    assert predicted([[1, -2]]) == [
        ["sample", "prediction", "output_0", "output_1"],
        ["1", "", "1", "-2"],
    ]
