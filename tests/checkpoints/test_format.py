import json
import pickle
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import ROOT, assert_close, chain_ini, settings_of, will, will_json, write
from support.data import schema_of
from support.runs import LAST, TRAIN, job, same_bits, samples, tensors

from will import Brain, InputError
from will.base.log import Notices
from will.checkpoints.format import Checkpoint, read_checkpoint, write_checkpoint
from will.checkpoints.legacy import read_raw_weights, write_raw_weights

FILE = Path("model.safetensors")
FIXTURES = ROOT / "tests" / "checkpoints"
SMALL = Checkpoint(
    {"a.weight": np.ones((2, 1), np.float32)},
    "[will]\n",
    schema_of({"classes": ["x", "y"]}),
)


def metadata_of(path):
    with safetensors.safe_open(path, "np") as file:
        return file.metadata()


def documented_checksum(stored, metadata):
    """Written from docs/reference/formats.md alone."""
    pieces = [
        p.encode() for k in sorted(metadata) if k != "will_checksum" for p in (k, metadata[k])
    ]
    for name, values in sorted(stored.items()):
        described = " ".join([str(values.dtype), *map(str, values.shape)])
        pieces += [name.encode(), described.encode(), values.tobytes()]
    joined = b"".join(len(piece).to_bytes(8, "little") + piece for piece in pieces)
    return f"crc32:{zlib.crc32(joined):08x}"


def forge(path, **changes):
    """Change the metadata as a stranger could, with a checksum to match."""
    stored = safetensors.numpy.load(Path(path).read_bytes())
    metadata = {k: v for k, v in (metadata_of(path) | changes).items() if v is not None}
    metadata["will_checksum"] = documented_checksum(stored, metadata)
    Path(path).write_bytes(safetensors.numpy.save(stored, metadata))


def refusal(*arguments):
    result = will(*arguments)
    assert result.exit_code == 2, result.output
    return result.stderr


any_tensor = arrays.arrays(
    st.sampled_from(["<f4", "<f8", ">f4"]), arrays.array_shapes(min_dims=0, max_dims=4, min_side=0)
)


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(
    stored=st.dictionaries(st.text().map("layer{}".format), any_tensor, max_size=3),
    transposed=st.booleans(),
    config=st.text(),
    classes=st.none() | st.lists(st.text(), min_size=1, max_size=3, unique=True),
    progress=st.dictionaries(st.text(), st.integers() | st.floats(allow_nan=False), max_size=3),
)
def test_a_checkpoint_comes_back_as_it_was_written(stored, transposed, config, classes, progress):
    stored = {name: values.T if transposed else values for name, values in stored.items()}
    write_checkpoint(FILE, Checkpoint(stored, config, schema_of({"classes": classes}), progress))
    back = read_checkpoint(FILE)
    assert (back.config, back.schema, back.progress) == (
        config,
        schema_of({"classes": classes}),
        progress,
    )
    for found in (back.tensors, safetensors.numpy.load(FILE.read_bytes())):
        assert found.keys() == stored.keys()
        for name, values in stored.items():
            assert found[name].dtype.name == values.dtype.name
            np.testing.assert_array_equal(
                found[name], values.astype(found[name].dtype), strict=True
            )


def test_the_bytes_are_repeatable_and_the_checksum_is_the_documented_one():
    write_checkpoint(FILE, SMALL)
    write_checkpoint(Path("again"), SMALL)
    assert FILE.read_bytes() == Path("again").read_bytes()
    metadata = metadata_of(FILE)
    assert metadata["will_format"] == "3"
    assert metadata["will_checksum"] == documented_checksum(SMALL.tensors, metadata)


def test_any_changed_byte_and_any_cut_is_refused():
    write_checkpoint(FILE, SMALL)
    whole = FILE.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            FILE.write_bytes(damaged)
            with pytest.raises(InputError, match=r"model\.safetensors"):
                read_checkpoint(FILE)


def test_a_newer_format_is_refused_by_name():
    write_checkpoint(FILE, SMALL)
    forge(FILE, will_format="4")
    with pytest.raises(InputError, match=r"model\.safetensors.*format 4.*upgrade"):
        read_checkpoint(FILE)


@pytest.mark.parametrize(
    "changes",
    [
        {"will_config": None},
        {"will_format": "one"},
        {"will_format": "9" * 5000},
        {"will_progress": "[1]"},
        {"will_progress": "[" * 100_000},
        {"will_encoding": "{"},
        {"will_encoding": '{"classes": 3}'},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_forged_metadata_is_refused(changes):
    write_checkpoint(FILE, SMALL)
    forge(FILE, **changes)
    with pytest.raises(InputError, match=r"model\.safetensors"):
        read_checkpoint(FILE)


def test_keys_that_a_later_release_or_another_tool_adds_are_harmless():
    write_checkpoint(FILE, SMALL)
    forge(FILE, will_novelty="1")
    FILE.write_bytes(safetensors.numpy.save(SMALL.tensors, metadata_of(FILE) | {"format": "pt"}))
    assert read_checkpoint(FILE).schema.output.classes == (
        "x",
        "y",
    )


def test_format_1_still_predicts_and_resumes():
    """The fixture is 4 rows of a table, stopped after 3 steps. It must never be made anew."""
    expected = json.loads((FIXTURES / "format-1.json").read_text(encoding="utf-8"))
    write("table.csv", expected["table.csv"])
    LAST.parent.mkdir(parents=True)
    shutil.copy(FIXTURES / "format-1.safetensors", LAST)
    brain = Brain(quiet=True)
    brain.load_model(LAST)
    assert brain.classes == expected["classes"]
    assert_close(brain.predict(expected["x"]), expected["outputs"], 1e-5)
    losses = [row["train_loss"] for row in brain.run(resume=True)]
    assert_close(losses, expected["train_losses"], 1e-5)


def test_format_2_still_predicts_and_resumes():
    """Two folds of a net with blocks and typed columns. It must never be made anew."""
    expected = json.loads((FIXTURES / "format-2.json").read_text(encoding="utf-8"))
    write("table.csv", expected["table.csv"])
    LAST.parent.mkdir(parents=True)
    shutil.copy(FIXTURES / "format-2.safetensors", LAST)
    assert metadata_of(LAST)["will_format"] == "2"
    brain = Brain(quiet=True)
    brain.load_model(LAST)
    assert brain.classes == expected["classes"]
    assert_close(brain.predict("table.csv"), expected["outputs"], 1e-5)
    losses = [row["train_loss"] for row in brain.run(resume=True)]
    assert_close(losses, expected["train_losses"], 1e-5)


@pytest.mark.parametrize("action", [("--test",), ("--train",)])
def test_bad_weights_never_lead_to_a_run_on_random_ones(action):
    will_json("-c", job(), "--train")
    whole = LAST.read_bytes()
    Path("short").write_bytes(whole[:-9])
    Path("changed").write_bytes(whole[:-1] + bytes([whole[-1] ^ 4]))
    Path("empty").touch()
    Path("pickled").write_bytes(b"PK\3\4" + pickle.dumps({}))
    write("page", "<!DOCTYPE html>")
    for name in ("misspelt", "short", "changed", "empty", "pickled", "page", "runs", "n" * 300):
        assert name in refusal("-c", "net.ini", "-m", name, *action)
        assert name in refusal("-c", "net.ini", "-s", "load_net=1", f"-sloadfile={name}", *action)
    assert not Path("runs/net/002").exists()


def test_a_strangers_paths_and_plugins_are_not_used():
    will_json("-c", job(), "--train")
    shutil.copy(LAST, FILE)
    write("evil.py", "open('ran', 'w').close()")
    write("evil.ini", "[will]\nsave_file = included")
    planted = (
        "[train]\nSaveFile = a\noutput_dir = b\nsave_epoch = 1\nSave_Format = c%d\nload_net = 1\n"
        "load_file = d\nplugins = evil.py\nload_ini = evil.ini\nuse_cuda = require\nmp = 7\n"
    )
    forge(FILE, will_config=read_checkpoint(FILE).config + planted)
    before = set(Path().iterdir())
    assert will_json("-m", FILE, "--train")["run_dir"] == str(Path("runs/model/001"))
    assert set(Path().iterdir()) == before
    assert "evil" not in Path("runs/model/001/config.ini").read_text()


@pytest.mark.parametrize(
    "changes", [{"epoch": 7}, {"step": -1}, {"history": [1, 2, 3]}, {"loss_sum": "0"}, {"data": []}]
)
def test_forged_progress_is_not_resumed(changes):
    will_json("-c", job(), "--train")
    forge(LAST, will_progress=json.dumps(read_checkpoint(LAST).progress | changes))
    assert "no record of a run" in refusal(*TRAIN, "--resume")


def test_control_characters_in_a_file_do_not_reach_the_terminal():
    will_json("-c", job(), "--train")
    safetensors.numpy.save_file(tensors(LAST) | {"\x1b[2J": np.zeros(1)}, FILE)
    assert r"no place for \x1b[2J" in will("-c", "net.ini", "-m", FILE, "--test").stderr


def test_a_plain_safetensors_file_loads_in_any_float_type():
    trained = will_json("-c", job(), "--train")
    plain = {name: values.astype(np.float64) for name, values in tensors(LAST).items()}
    safetensors.numpy.save_file(plain | {"layer_1.bn.num_batches_tracked": np.array(3)}, FILE)
    assert will_json("-c", "net.ini", "-m", FILE, "--test")["test_loss"] == trained["test_loss"]
    assert "warning" not in will("-c", "net.ini", "-m", FILE, "--test").stderr
    assert "holds no config" in refusal("-m", FILE, "--test")
    for unusable in (np.nan, -1e300):
        plain["layer_2.bias"][0] = unusable
        safetensors.numpy.save_file(plain, FILE)
        assert "layer_2.bias holds NaN or huge" in refusal("-c", "net.ini", "-m", FILE, "--test")


def test_bfloat16_is_widened():
    header = b'{"a":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}'
    FILE.write_bytes(len(header).to_bytes(8, "little") + header + bytes.fromhex("c03f20c0"))
    assert tensors(FILE)["a"].tolist() == [1.5, -2.5]


def test_raw_weights_have_the_originals_order():
    layers = ("type = null; image_width = 2", "type = conv; channel = 3; window = 2")
    net = settings_of(chain_ini(*layers, "type = full_connect; node = 2")).net
    np.arange(23, dtype="<f4").tofile("old.txt")
    found = read_raw_weights(Path("old.txt"), net, Notices())
    assert found["layer_1.weight"][1].tolist() == [[[4, 5], [6, 7]]]
    assert found["layer_1.bias"].tolist() == [12, 13, 14]
    assert found["layer_out.weight"].tolist() == [[15, 17, 19], [16, 18, 20]]
    write_raw_weights(Path("new.bin"), net, found)
    assert Path("new.bin").read_bytes() == Path("old.txt").read_bytes()


def test_raw_weights_load_only_when_their_size_fits():
    trained = will_json("-c", job(), "--train")
    write_raw_weights(Path("w.txt"), settings_of(Path("net.ini").read_text()).net, tensors(LAST))
    raw, test = Path("w.txt").read_bytes(), ("-c", "net.ini", "-m", "w.txt", "--test")
    for tail in (b"", b"\nsave_sign\nsomeone 2021"):
        Path("w.txt").write_bytes(raw + tail)
        assert will_json(*test)["test_loss"] == trained["test_loss"]
    for wrong in (raw[:-4], raw + raw[:4]):
        Path("w.txt").write_bytes(wrong)
        assert f"have {len(raw)} bytes, and it has {len(wrong)}" in refusal(*test)


def test_other_classes_need_fine_tuning():
    will_json("-c", job("save_file = base"), "--train")
    job("load_net = 1; load_file = base", "new.ini", classes=2)
    message = refusal("-c", "new.ini", "--train")
    assert "(3, 6) in the file and (2, 6) in the net" in message
    assert "fine_tune = 1" in message
    assert "do not fit" in refusal("-c", "new.ini", "-s", "fine_tune=1", "--test")
    result = will("-c", "new.ini", "-s", "fine_tune=1", "-s", "freeze_loaded=1", "--train")
    assert "loaded layer_1, layer_2; reset layer_out" in result.stderr
    tuned = read_checkpoint(Path("runs/new/001/last.safetensors"))
    assert tuned.schema.output.classes == (
        "0",
        "1",
    )
    for name in ("layer_1.weight", "layer_2.bias"):
        assert (tuned.tensors[name] == tensors("base")[name]).all()
    assert tuned.tensors["layer_out.bias"].any()
    will_json("-c", "new.ini", "-s", "fine_tune=1", "--train")
    assert (
        tensors("runs/new/002/last.safetensors")["layer_2.bias"] != tuned.tensors["layer_2.bias"]
    ).any()


def test_fine_tuning_resets_the_head_when_the_classes_differ_only_in_name():
    job("test_data_file =")
    x, y = samples(30)
    first = Brain(quiet=True)
    first.load("net.ini")
    first.train(x, np.array(["ant", "bee", "cat"])[y])
    first.save("base")
    for names, kept in ((["ant", "bee", "cat"], True), (["dog", "eel", "fox"], False)):
        brain = Brain(quiet=True)
        brain.load_model("base")
        brain.set_options(fine_tune=True, learn_rate_base=1e-30)
        brain.train(x, np.array(names)[y])
        brain.save("tuned")
        assert brain.classes == names
        assert (tensors("tuned")["layer_2.weight"] == tensors("base")["layer_2.weight"]).all()
        assert same_bits("tuned", "base") == kept


def test_fine_tuning_needs_weights_of_which_something_fits():
    assert "no weights to start from" in refusal("-c", job("fine_tune = 1"), "--train")
    safetensors.numpy.save_file({"fc.weight": np.ones((3, 6))}, FILE)
    assert "nothing to fine-tune" in refusal(*TRAIN, "-m", FILE)
