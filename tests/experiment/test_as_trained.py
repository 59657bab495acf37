"""Trained weights are used with the net, the preprocessing and the target that they had."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import chain_ini, require, will, will_json, write
from support.runs import LAST, TRAIN, brain_for, job, same_bits, samples, save_samples

from will import Brain, InputError
from will.checkpoints.format import read_checkpoint

NET = """[vars]
width = 5
act = tanh
size = 4
[will]
train_data_file = train.npz
test_data_file = test.npz
train_epoches = 2
batch = ${4 * size}
save_file = saved
cost = cross_entropy
[data_preparer]
normalize = standard
[block.unit.in]
next = dense
[block.unit.dense]
type = full_connect
node = ${width}
active = ${act}
next = out
[block.unit.out]
type = direct
active = softplus
[layer_in]
image_width = ${size}
next = layer_pool
[layer_pool]
type = pool
window = 2
next = layer_unit
[layer_unit]
type = unit
next = layer_out
[layer_out]
type = full_connect
node = auto
active = auto
"""
EDITS = {
    "a variable": ("act = tanh", "act = relu"),
    "a size": ("width = 5", "width = 9"),
    "the input": ("size = 4", "size = 6"),
    "a block": ("softplus", "sigmoid"),
    "the cost": ("cross_entropy", "mse"),
    "a key added": ("window = 2", "window = 2\nactive = sigmoid"),
    "a layer removed": ("next = layer_unit", "next = layer_out"),
    "layers added": ("type = unit", "type = unit\nrepeat = 2"),
    "the normalisation": ("standard", "none"),
    "a new auto": ("width = 5", "width = ${rows // 7}\nrows = auto"),
}
X = samples(8, 3)[0]


def predictions(*arguments, data="test.npz"):
    return will_json(*arguments, "--predict", data)["predictions"]


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_of_the_ini_does_not_change_the_model(edit):
    job()
    loss = will_json("-c", write("net.ini", NET), "--train")["test_loss"]
    before, trained = predictions("-c", "net.ini"), brain_for()
    trained.restore()
    outputs = trained.predict(X)
    write("net.ini", NET.replace(*edit))
    Path("train.npz").unlink()
    for named in ([], ["-m", LAST], ["-sload_net=1", "-sload_file=saved"], ["-soutput_dir=none"]):
        assert predictions("-c", "net.ini", *named) == before
    assert will_json("-c", "net.ini", "--test")["test_loss"] == pytest.approx(loss)
    will_json("-c", "net.ini", "--export", "m.safetensors")
    assert predictions("-m", "m.safetensors") == before
    restored, loaded = brain_for(), brain_for()
    restored.restore()
    loaded.load_model(LAST)
    assert np.allclose(restored.predict(X), outputs, atol=1e-6)
    assert np.allclose(loaded.predict(X), outputs, atol=1e-6)
    assert repr(restored.net) == repr(loaded.net) == repr(trained.net)
    assert restored.test(*samples(20, 1))["test_loss"] == pytest.approx(loss)


def test_the_ini_still_says_what_is_tested_and_how():
    will_json("-c", job(), "--train")
    Path("more").mkdir()
    save_samples("more/new.npz", 7, 5)
    write("more/new.ini", "[vars]\nname = new\n[will]\ntest_data_file = ${name}.npz\nreal = double")
    job(hidden="node = 9")
    facts = will_json("-c", "net.ini", "-c", "more/new.ini", "--test")
    expected = will_json("-m", LAST, "-stest_data_file=more/new.npz", "-sreal=double", "--test")
    assert (facts["test_samples"], facts["test_loss"]) == (7, expected["test_loss"])


def test_an_override_gives_another_input_size():
    job()
    layers = ("image_width = 4", "type = pool; window = global", "type = full_connect; node = 3")
    will_json("-c", write("net.ini", chain_ini(*layers)), "-strain_data_file=train.npz", "--train")
    np.savez("large.npz", x=np.ones((2, 1, 6, 6), np.float32))
    np.savez("small.npz", x=np.ones((2, 1, 4, 4), np.float32))
    large = predictions("-c", "net.ini", "-slayer_in.image_width=6", data="large.npz")
    assert large == predictions("-c", "net.ini", data="small.npz")


def test_training_after_restore_follows_the_ini():
    will_json("-c", job(), "--train")
    job(hidden="node = 6; active = relu")
    brain = brain_for()
    brain.restore()
    brain.run()
    will_json(*TRAIN, "-m", LAST)
    assert same_bits("runs/net/002/last.safetensors", "runs/net/003/last.safetensors")


def test_a_searchs_best_trial_keeps_its_net():
    require("optuna")
    keys = "validation_split = 0.2; learn_rate_base = search(0.01, 0.1)"
    best = will_json("-c", job(keys), "--search")
    job(keys, hidden="node = 3; active = relu")
    assert predictions("-c", "net.ini", "-c", best["best_ini"]) == predictions(
        "-m", best["checkpoint"]
    )


def sales(target):
    rows = "".join(f"{size},{2 * size},{90 * size}\n" for size in 3 * [4, 1, 7, 3, 9, 2])
    write("sales.csv", f"size,cost,price\n{rows}")
    keys = f"train_data_file = sales.csv; label_column = {target}; train_epoches = 1"
    return write("net.ini", chain_ini("node = auto", "type = full_connect; node = 1", common=keys))


def run_for(*arguments, data="sales.csv"):
    result = will(*arguments, "--predict", data, "--json")
    if result.exit_code:
        assert (result.exit_code, "was trained to predict" in result.stderr) == (2, True)
        return None
    return Path(will_json(*arguments, "--predict", data)["checkpoint"]).parent.name


def test_a_run_for_another_target_is_refused():
    will_json("-c", sales("price"), "--train")
    expected = {"cost": None, "2": None, "rent": None, "price,cost": None}
    expected |= dict.fromkeys(["price", "Price", "3", "-1"], "001")
    for given in (("-c", "net.ini"), ("-m", LAST)):
        assert {each: run_for(*given, f"-slabel_column={each}") for each in expected} == expected
    assert run_for("-c", sales("cost")) is None
    brain = brain_for()
    with pytest.raises(InputError, match="trained to predict price"):
        brain.restore()
    brain.load_model(LAST)
    with pytest.raises(InputError, match="trained to predict price"):
        brain.predict("sales.csv")


def test_an_earlier_run_for_the_target_is_taken():
    will_json("-c", sales("price"), "--train")
    will_json("-c", sales("cost"), "--train")
    assert run_for("-c", "net.ini") == "002"
    assert run_for("-c", "net.ini", "-slabel_column=3") == run_for("-c", sales("price")) == "001"


def test_weights_learn_another_target_only_by_fine_tuning():
    will_json("-c", sales("price"), "--train")
    for more in (["-m", LAST], ["--resume", "-strain_epoches=2"]):
        result = will(*TRAIN, "-slabel_column=cost", *more)
        assert (result.exit_code, "fine_tune = 1" in result.stderr) == (2, True)
    layers = ("node = 1", "type = full_connect; node = 2", "type = full_connect; node = 1")
    brain = Brain(quiet=True)
    brain.load(write("deep.ini", chain_ini(*layers, common="ignore_columns = cost")))
    brain.train("sales.csv")
    brain.set_options(fine_tune=1, label_column="cost", ignore_columns="price")
    brain.init()
    brain.train("sales.csv")
    assert read_checkpoint(brain.restore()).schema.output.columns == ("cost",)


@pytest.mark.parametrize("trained_with", [[], ["-slabel_column=size"]])
def test_a_list_of_photos_has_a_target_too(trained_with):
    for at in range(8):
        Image.new("L", (4, 4), 30 * at).save(f"{at}.png")
    rows = "".join(f"{at}.png,{'ab'[at % 2]},{'ab'[at // 4]}\n" for at in range(8))
    write("list.csv", f"file,kind,size\n{rows}")
    job("train_data_file = list.csv; test_data_file =", classes=2)
    will_json(*TRAIN, *trained_with)
    expected = {"kind": None, "2": None, "other": None, "size": "001", "3": "001"}
    found = {k: run_for("-c", "net.ini", f"-slabel_column={k}", data="0.png") for k in expected}
    assert found == expected


def test_a_net_from_class_folders_is_tested_on_any_column_of_a_list():
    for at, name in enumerate("abab"):
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 60 * at).save(f"photos/{name}/{at}.png")
    will_json("-c", job("train_data_file = photos; test_data_file =", classes=2), "--train")
    Image.new("L", (4, 4), 7).save("new.png")
    write("list.csv", "file,kind,note\nnew.png,a,x\n")
    facts = will_json("-m", LAST, "-stest_data_file=list.csv", "-slabel_column=kind", "--test")
    assert np.sum(facts["confusion"], axis=1).tolist() == [1, 0]
