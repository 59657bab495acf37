"""`pretrained`: names, accounting, and which weights win."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import chain_ini, will, will_json, write
from support.runs import LAST, brain_for, samples, save_samples, tensors

from will.checkpoints.format import Checkpoint, write_checkpoint
from will.errors import InputError

SHAPES = {
    "stem.weight": (2, 1, 3, 3),
    "stem.bias": (2,),
    **{f"norm.{key}": (2,) for key in ("weight", "bias", "running_mean", "running_var")},
    "q.w": (1, 2),
    "k.w": (2, 2),
    "fc.weight": (9, 3),
}
STEM = "type = conv; channel = 2; window = 3; active = bn, relu; tensors = stem, norm as bn"
MIX = "type = conv; channel = 3; need_bias = 0; tensors = q.w + k.w as weight"
HEAD = "type = full_connect; node = 3; active = softmax"


def publish(name="theirs.safetensors", **changed):
    random = np.random.default_rng(0)
    theirs = {k: random.uniform(0.5, 1, shape).astype(np.float32) for k, shape in SHAPES.items()}
    theirs |= {"norm.num_batches_tracked": np.array(7)}
    theirs |= {key.replace("__", "."): values for key, values in changed.items()}
    save_file({key: values for key, values in theirs.items() if values is not None}, name)
    return theirs


def job(source="theirs.safetensors", stem=STEM, head=(HEAD,), name="net.ini"):
    save_samples("train.npz", 20)
    keys = f"pretrained = {source}; unused_tensors = fc"
    layers = ("image_width = 4", f"{stem}; {keys}", f"{MIX}; {keys}", *head)
    common = "train_data_file = train.npz; test_data_file = train.npz; train_epoches = 1"
    return write(name, chain_ini(*layers, common=f"{common}; threads = 1; kernels = reference"))


def weights_of(brain):
    brain.save("now.safetensors")
    return tensors("now.safetensors")


def test_layers_take_the_tensors_that_they_name():
    theirs = publish()
    ours = weights_of(brain_for(job()))
    assert np.array_equal(ours["layer_1.weight"], theirs["stem.weight"])
    assert np.array_equal(ours["layer_1.bn.running_var"], theirs["norm.running_var"])
    stacked = np.concatenate([theirs["q.w"], theirs["k.w"]])
    assert np.array_equal(ours["layer_2.weight"], stacked[:, :, None, None])


def test_half_precision_is_widened():
    theirs = publish(stem__bias=np.array([0.5, -2], np.float16))
    assert np.array_equal(weights_of(brain_for(job()))["layer_1.bias"], theirs["stem.bias"])


def test_without_tensors_a_layer_has_its_name_in_checkpoints():
    publish()
    earlier = weights_of(brain_for(job(), seed=5))
    brain = brain_for()
    Path("now.safetensors").rename("earlier.safetensors")
    brain.set_options("layer_out", pretrained="earlier.safetensors", unused_tensors="layer_[12]")
    assert np.array_equal(weights_of(brain)["layer_out.weight"], earlier["layer_out.weight"])


def test_the_file_is_found_beside_the_ini():
    Path("project").mkdir()
    theirs = publish("project/theirs.safetensors")
    brain = brain_for(job(name="project/net.ini"))
    assert np.array_equal(weights_of(brain)["layer_1.bias"], theirs["stem.bias"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"norm__bias": None}, "the file has no norm.bias, for layer_1.bn.bias"),
        ({"stem__bias": np.zeros(3)}, "stem.bias is (3,), and layer_1.bias is (2,)"),
        ({"stem__weight": np.zeros((3, 3, 1, 2))}, "stem.weight is (3, 3, 1, 2)"),
        ({"k__w": np.zeros((4, 1))}, "q.w, k.w cannot be stacked"),
        ({"k__w": np.zeros((3, 2))}, "q.w + k.w is (4, 2)"),
        ({"fc2__bias": np.zeros(1)}, "no layer takes fc2.bias"),
        ({"stem__bias": np.array([1, np.nan])}, "its stem.bias holds NaN"),
        ({"stem__bias": np.array([1, 2])}, "its stem.bias holds whole numbers"),
    ],
)
def test_every_tensor_is_accounted_for(change, words):
    publish(**change)
    result = will("-c", job(), "--train")
    assert result.exit_code == 2
    assert words in result.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "there is no such file"),
        (lambda whole: whole[:-4], "cut short"),
        (lambda whole: b"version https://git-lfs", "not a safetensors file"),
        (lambda whole: b"PK\3\4" + whole, "a pickle or an archive"),
    ],
)
def test_a_bad_file_is_named_with_the_line_that_wants_it(content, words):
    publish("whole")
    if content:
        Path("theirs.safetensors").write_bytes(content(Path("whole").read_bytes()))
    with pytest.raises(InputError, match=rf"net.ini:\d+: pretrained = theirs.safet.*{words}"):
        brain_for(job()).init()


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("stem, norm as bm", "this layer has no bm, only weight, bias, bn.weight"),
        ("stem, norm", "names one thing twice"),
        ("stem norm as bn", "a list with commas"),
        ("stem, bn: norm", "names one thing twice"),
    ],
)
def test_a_mistake_in_the_names_is_found_without_the_file(names, words):
    result = will("-c", job(), "-s", f"layer_1.tensors={names}", "--summary")
    assert result.exit_code == 2
    assert words in result.stderr


def test_the_file_is_opened_only_for_first_weights():
    publish()
    trained = will_json("-c", job(), "--train")
    Path("theirs.safetensors").unlink()
    assert will("-c", "net.ini", "--summary").exit_code == 0
    assert will_json("-c", "net.ini", "--test")["test_loss"] == trained["test_loss"]
    assert will_json("-m", LAST, "--test")["test_loss"] == trained["test_loss"]
    assert will("-c", "net.ini", "--train", "--resume", "-s", "train_epoches=2").exit_code == 0


def test_named_weights_win_and_layers_that_are_reset_are_pretrained():
    theirs = publish()
    mine = {name: values + 1 for name, values in weights_of(brain_for(job())).items()}
    del mine["layer_2.weight"]
    save_file(mine, "mine.safetensors")
    ours = weights_of(brain_for(load_net=1, load_file="mine.safetensors", fine_tune=1))
    assert np.array_equal(ours["layer_1.weight"], mine["layer_1.weight"])
    assert np.array_equal(ours["layer_2.weight"][0, :, 0, 0], theirs["q.w"][0])


def test_a_checkpoint_cannot_make_will_read_a_file():
    theirs = publish()
    mine = weights_of(brain_for(job()))
    del mine["layer_2.weight"]
    write_checkpoint(Path("other.safetensors"), Checkpoint(mine, Path("net.ini").read_text()))
    keys = ("-s", "fine_tune=1", "-s", "learn_rate_base=0")
    result = will("-m", "other.safetensors", *keys, "--train")
    assert "layer_2.weight start untrained" in result.stderr
    (last,) = Path("runs").glob("*/001/last.safetensors")
    assert not np.allclose(tensors(last)["layer_2.weight"][0, :, 0, 0], theirs["q.w"][0])


def test_a_net_that_is_all_pretrained_predicts_and_exports_without_a_run():
    publish()
    x, _ = samples(20)
    features = brain_for(job(head=["type = pool; window = global"])).predict(x)
    np.save("x.npy", x)
    result = will("-c", "net.ini", "--predict", "x.npy", "--export", "m.safetensors")
    assert result.exit_code == 0, result.stderr
    rows = [line.split(",")[-3:] for line in result.stdout.splitlines()[1:]]
    assert np.allclose(np.array(rows, float), features, rtol=1e-4)
    assert "there are no trained weights" in will("-c", job(), "--predict", "x.npy").stderr


def test_no_output_replaces_the_pretrained_file():
    publish()
    assert will("-c", job(), "-s", "save_file=theirs.safetensors", "--train").exit_code == 2
