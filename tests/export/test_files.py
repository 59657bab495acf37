"""What `--export` writes beside the net, and what it refuses to write."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support import (
    assert_close,
    chain_ini,
    model_of,
    random_batch,
    require,
    settings_of,
    will,
    will_json,
    write,
)
from support.data import schema_of
from support.exports import exported, run_onnx, session_of

from will.base.log import Notices
from will.checkpoints.legacy import read_raw_weights


@pytest.mark.parametrize("shape", ["node = 2", "image_width = 2; channel = 2"])
def test_scalings_are_inside(shape):
    model = model_of(chain_ini(shape, "type = direct; active = tanh"))
    schema = schema_of(
        {
            "input_scaling": {"mean": [1, -2], "deviation": [2, 3]},
            "target_scaling": {"mean": [5, 7], "deviation": [10, 0.5]},
        }
    )
    x, _ = random_batch(model.net, 3)
    expected = np.stack(
        [np.tanh((x[:, 0] - 1) / 2) * 10 + 5, np.tanh((x[:, 1] + 2) / 3) / 2 + 7], 1
    )
    assert_close(run_onnx(exported(model, schema), x).reshape(x.shape), expected, 1e-5)


def test_names_are_in_the_metadata():
    model = model_of(chain_ini("node = 3", "type = fc; node = 2"))
    columns = [{"name": "age"}, {"name": "sex", "categories": ["f", "m"]}]
    schema = schema_of({"classes": ["猫", "a,b"], "columns": columns})
    metadata = {each.key: json.loads(each.value) for each in exported(model, schema).metadata_props}
    assert metadata["classes"] == ["猫", "a,b"]
    assert metadata["input_names"] == ["age", "sex=f", "sex=m"]


@pytest.fixture
def trained():
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (20, 2, 3, 4), np.uint8)
    np.savez("d.npz", x=x, y=np.arange(20) % 3)
    ends = "image_width = 4; image_height = 3; channel = 2", "type = fc; node = 3; active = softmax"
    common = "train_data_file = d.npz; test_data_file = d.npz; train_epoches = 1; batch = 8"
    write("n.ini", chain_ini(*ends, common=common))
    return x, will_json("-c", "n.ini", "--train")


def test_exported_weights_score_as_the_run_did(trained):
    _, run = trained
    for name in ("out/m.safetensors", "out/m.bin"):
        assert will_json("-m", run["checkpoint"], "--export", name)["export"] == str(Path(name))
    score = will_json("-m", "out/m.safetensors", "-s", "test_data_file=d.npz", "--test")
    assert score["test_loss"] == pytest.approx(run["test_loss"])
    stored = safetensors.numpy.load_file("out/m.safetensors")
    assert stored.keys() == {"layer_out.weight", "layer_out.bias"}
    raw = read_raw_weights(Path("out/m.bin"), settings_of(Path("n.ini").read_text()).net, Notices())
    np.testing.assert_equal(raw, stored)


def test_an_onnx_file_agrees_with_predict(trained):
    require("onnx")
    x, _ = trained
    write("more.ini", "[data_preparer]\nnormalize = standard")
    facts = will_json("-c", "n.ini,more.ini", "--train", "--predict", "d.npz", "--export", "m.onnx")
    session = session_of("m.onnx")
    assert session.get_inputs()[0].shape == ["batch", 2, 3, 4]
    (outputs,) = session.run(None, {"input": (x / 255).astype("f")})
    expected = [row["outputs"] for row in facts["predictions"]]
    assert_close(outputs, expected, 1e-4)
    # Raw weights lose the normalisation, which is then fitted anew.
    assert "expect normalised" in will("-c", "n.ini,more.ini", "--export", "m.bin").stderr
    raw = ("-c", "n.ini,more.ini", "-m", "m.bin")
    again = will_json(*raw, "--predict", "d.npz", "--export", "raw.onnx")
    assert_close([row["outputs"] for row in again["predictions"]], expected, 1e-6)
    assert_close(
        session_of("raw.onnx").run(None, {"input": (x / 255).astype("f")})[0], expected, 1e-4
    )


def test_export_refuses_what_would_mislead_or_destroy(trained):
    checkpoint = trained[1]["checkpoint"]
    before = Path(checkpoint).read_bytes()
    write("new.ini", Path("n.ini").read_text())
    for arguments, words in (
        (("-c", "n.ini", "--export", "m.pt"), ".onnx, .safetensors, .bin"),
        (("-c", "new.ini", "--export", "m.bin"), "trained weights"),
        (("-m", checkpoint, "--export", checkpoint), "choose another name"),
    ):
        result = will(*arguments)
        assert (result.exit_code, words in result.stderr) == (2, True), result.stderr
    assert Path(checkpoint).read_bytes() == before


def test_every_export_is_written_and_one_name_is_not_taken_twice(trained):
    require("onnx")
    names = ["m.onnx", "m.safetensors", "m.bin"]
    facts = will_json("-c", "n.ini", *(word for name in names for word in ("--export", name)))
    assert facts["export"] == names
    assert session_of("m.onnx").get_outputs()[0].shape == ["batch", 3]
    assert len(safetensors.numpy.load_file("m.safetensors")) == 2
    assert Path("m.bin").stat().st_size == 4 * (24 * 3 + 3)
    result = will("-c", "n.ini", "--export", "a.bin", "--export", "./a.bin")
    assert (result.exit_code, "twice" in result.stderr, Path("a.bin").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("operator", "words"), [("Neg", "differ from will's"), ("NoSuchOp", "cannot run it")]
)
def test_an_export_that_fails_its_check_writes_nothing(trained, monkeypatch, operator, words):
    require("onnxruntime")
    from will.export.net import add_net

    monkeypatch.setattr(
        "will.export.onnx.add_net",
        lambda add, *rest: {k: add(operator, v) for k, v in add_net(add, *rest).items()},
    )
    write("m.onnx", "an earlier export")
    before = set(Path().iterdir())
    result = will("-c", "n.ini", "--export", "m.bin", "--export", "m.onnx")
    assert result.exit_code == 1
    assert words in result.stderr
    assert "export .safetensors instead" in result.stderr
    assert (set(Path().iterdir()), Path("m.onnx").read_text()) == (before, "an earlier export")


@pytest.mark.parametrize(
    ("layer_in", "shape"),
    [
        ("node = 2", (40, 2)),
        ("width = 3; height = 1; channel = 2; padding_value = 0", (40, 2, 1, 3)),
    ],
)
def test_inputs_that_float32_cannot_hold_are_taken_as_float64(layer_in, shape):
    require("onnx")
    x = 1.7e9 + np.random.default_rng(0).uniform(0, 100, shape)
    if len(shape) == 4:
        x[::2, ..., -1] = 0
    np.savez("d.npz", x=x, y=np.arange(40) % 2)
    pool = ["type = gru; node = 3"] * (len(shape) == 4)
    net = chain_ini(
        layer_in,
        *pool,
        "type = fc; node = 2; active = softmax",
        common="train_data_file = d.npz; train_epoches = 1",
    )
    write("n.ini", net + "[data_preparer]\nnormalize = standard")
    facts = will_json("-c", "n.ini", "--train", "--predict", "d.npz", "--export", "m.onnx")
    (outputs,) = session_of("m.onnx").run(None, {"input": x})
    assert_close(outputs, [row["outputs"] for row in facts["predictions"]], 1e-5)


def test_a_large_constant_input_stays_float32():
    model = model_of(chain_ini("node = 2", "type = fc; node = 2"))
    proto = exported(
        model, schema_of({"input_scaling": {"mean": [202401, 0], "deviation": [1, 2]}})
    )
    assert session_of(proto.SerializeToString()).get_inputs()[0].type == "tensor(float)"
