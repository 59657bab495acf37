"""`auto` sizes: from the training data, and later from the checkpoint."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import chain_ini, will, will_json, write
from support.runs import LAST, TRAIN, brain_for

from will import InputError
from will.checkpoints.format import read_checkpoint
from will.data import sources

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(24, 5))
AUTO = "type = full_connect; node = auto; active = auto"


def net(out=AUTO, first="node = auto", common="", name="net.ini"):
    layers = (first, "type = full_connect; node = 4; active = tanh", out)
    return write(name, chain_ini(*layers, common=f"train_epoches = 1; {common}"))


def table(labels, name="table.csv"):
    rows = (f"{at % 7}.5,{'abc'[at % 3]},{labels[at % len(labels)]}\n" for at in range(24))
    return write(name, "size,kind,label\n" + "".join(rows))


def ends(brain):
    return brain.net[0].shape[2], brain.net[-1].shape[2], brain.net[-1].active


@pytest.mark.parametrize(
    ("y", "out", "expected"),
    [
        (np.arange(24) % 3, AUTO, (3, ["softmax"])),
        (np.arange(24) % 3 + 1.0, AUTO, (3, ["softmax"])),
        (np.array(["no", "yes"] * 12), AUTO, (2, ["softmax"])),
        (np.arange(24) % 3 * 7, AUTO, (1, [])),
        (np.arange(24), AUTO, (1, [])),
        (X[:, 0], AUTO, (1, [])),
        (X[:, :2], AUTO, (2, [])),
        (np.eye(4)[np.arange(24) % 4], AUTO, (4, ["softmax"])),
        ((X[:, :3] > 0).astype(int), AUTO, (3, ["sigmoid"])),
        (np.arange(24) % 3, f"{AUTO}; cost = huber", (1, [])),
        (np.arange(24) % 3, "type = full_connect; node = auto", (1, [])),
        (np.arange(24) % 3 * 7, f"{AUTO}; active = softmax", (3, ["softmax"])),
        (np.arange(24) % 2, f"{AUTO}; active = sigmoid", (1, ["sigmoid"])),
        (np.arange(24) % 2, f"{AUTO}; node = 1", (1, ["sigmoid"])),
        (np.arange(24) % 3, f"{AUTO}; node = 1", (1, [])),
        (np.arange(24) % 3, f"{AUTO}; node = 4", (4, ["softmax"])),
    ],
)
def test_the_targets_decide_the_output(y, out, expected):
    brain = brain_for(net(out))
    brain.train(X, y)
    assert ends(brain) == (5, *expected)
    before = brain.predict(X)
    brain.set_options(batch=7)
    assert np.allclose(brain.predict(X), before, atol=1e-6)


def test_a_table_is_read_once_and_its_sizes_are_told_and_stored(monkeypatch):
    reads, read_part = [], sources.read_part
    monkeypatch.setattr(sources, "read_part", lambda r: reads.append(r.part) or read_part(r))
    said = will("-c", net(common=f"train_data_file = {table('123')}"), "--train").stderr
    assert reads.count("train") == 1
    assert "layer_in.node = 4, layer_out.node = 3, layer_out.active = softmax" in said
    assert "taken as classes; otherwise set layer_out.active = none" in said
    assert "auto" not in read_checkpoint(LAST).config
    assert "auto" in will("-c", "net.ini", "--print-config").stdout
    assert will_json("-c", "net.ini", "--summary")["parameters"] == 35


def test_later_actions_take_the_sizes_from_the_checkpoint():
    net()
    will_json(*TRAIN, "-s", f"train_data_file={table('xyz')}")
    table("ab", "other.csv")
    Path("table.csv").rename("new.csv")
    for more in ([], ["-m", LAST], ["-sload_net=1", f"-sload_file={LAST}"]):
        result = will("-c", "net.ini", *more, "--predict", "new.csv", "--quiet")
        assert (result.exit_code, result.stderr) == (0, "")
        assert "z" in result.stdout.splitlines()[0]
    resumed = will(*TRAIN, "--resume", "-strain_epoches=2", "-strain_data_file=other.csv")
    assert "none of the 3 classes" in resumed.stderr
    assert will(*TRAIN, "--resume", "-strain_epoches=2", "-strain_data_file=new.csv").exit_code == 0


def test_fine_tuning_sizes_the_output_anew():
    brain = brain_for(net(common=f"train_data_file = {table('xyz')}"))
    brain.run()
    brain.set_options(fine_tune=1, train_data_file=table("ab", "other.csv"))
    assert brain.classes == ["x", "y", "z"]
    brain.run()
    assert (brain.classes, ends(brain)) == (["a", "b"], (4, 2, ["softmax"]))


def test_class_folders_give_the_number_of_classes():
    for at in range(6):
        Path("pets", str(at % 3 * 10)).mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 6), 40 * at).save(f"pets/{at % 3 * 10}/{at}.png")
    net(first="image_width = 4", common="train_data_file = pets")
    will_json(*TRAIN)
    assert read_checkpoint(LAST).schema.output.classes == (
        "0",
        "10",
        "20",
    )
    assert "set image_width" in will("-c", net(common="train_data_file = pets"), "--train").stderr


def test_an_autoencoder_gives_what_it_takes():
    brain = brain_for(net(common="aem = 1"))
    brain.train(X)
    assert ends(brain) == (5, 5, [])


def test_the_originals_text_format_states_its_sizes():
    np.savetxt("xor.txt", X, header="3 2 0", comments="")
    brain = brain_for(net(common="train_data_file = xor.txt"))
    assert ends(brain) == (3, 2, [])


def test_mistakes_in_the_config_come_before_the_data_and_none_is_made_up():
    layers = ["node = auto", "type = extract; start = 3", AUTO]
    brain = brain_for(write("net.ini", chain_ini(*layers, common="train_epoches = 1")))
    with pytest.raises(InputError, match=r"net.ini:\d+: .* auto is taken from the training data"):
        brain.init()
    brain.train(X, X[:, 0])
    said = will("-c", net(common="train_data_file = absent.csv; batch = 0"), "--train").stderr
    assert ("batch = 0" in said, "absent.csv" in said) == (True, False)
    table("x")
    assert "two are needed" in will(*TRAIN, "-sbatch=9", "-strain_data_file=table.csv").stderr
