"""No output replaces a file that the command or its model reads or was trained on."""

import os
import shutil
from pathlib import Path

import pytest
from support import chain_ini, will, will_json, write
from support.data import save_image
from support.runs import TRAIN, brain_for, job

from will import InputError

LAST = "runs/net/001/last.safetensors"
PREDICT = ("--predict", "new.csv", "-o")
needs_links = pytest.mark.skipif(os.name == "nt", reason="links as POSIX has them")


def assert_kept(name, *arguments):
    """The command is refused before it trains, and the file is as it was."""
    before, runs = Path(name).read_bytes(), set(Path().glob("runs/*/*"))
    result = will(*arguments)
    assert (result.exit_code, "would overwrite" in result.stderr) == (2, True), result.stderr
    assert Path(name).read_bytes() == before
    assert set(Path().glob("runs/*/*")) == runs


def table_job(common=""):
    write("sales.csv", "size,price\n" + "".join(f"{n},{n * 9.5}\n" for n in range(12)))
    write("new.csv", "size\n3\n")
    return write("net.ini", chain_ini("node = 1", "type = fc; node = 1", common=common))


def train_on_sales(*settings):
    table_job("train_epoches = 1")
    settings = ("train_data_file=sales.csv", *settings)
    return will_json(*TRAIN, *(word for each in settings for word in ("-s", each)))


def test_the_data_of_the_run_in_use_is_kept():
    train_on_sales()
    assert_kept("sales.csv", "-c", "net.ini", *PREDICT, "sales.csv")
    assert_kept("sales.csv", "-c", "net.ini", "-c", write("more.ini", ""), *PREDICT, "sales.csv")
    assert_kept("sales.csv", "-m", LAST, "-s", "train_data_file=new.csv", *PREDICT, "sales.csv")
    assert_kept("net.ini", "-m", LAST, *PREDICT, "net.ini")
    retrain = (*TRAIN, "-s", f"train_data_file={shutil.copy('sales.csv', 'b.csv')}", "--resume")
    assert_kept("sales.csv", *retrain, *PREDICT, "sales.csv")


def test_embed_keeps_its_input_and_the_data_of_the_run_in_use():
    table_job()
    text = chain_ini("node = 1", "type = fc; node = 2", "type = fc; node = 1")
    write("net.ini", text.replace("layer_1", "layer_backbone"))
    will_json(*TRAIN, "-s", "train_data_file=sales.csv", "-s", "train_epoches=1")
    stack = ("-c", "net.ini", "-c", write("more.ini", ""))
    assert len(will_json(*stack, "--embed", "new.csv")["predictions"][0]["outputs"]) == 2
    assert_kept("sales.csv", *stack, "--embed", "new.csv", "-o", "sales.csv")
    save_image("photo.png", 0)
    assert_kept("photo.png", *stack, "--embed", "photo.png", "--graph", "photo.png")


def test_a_name_made_of_variables_is_kept():
    table_job("train_data_file = ${name}.csv")
    will_json(*TRAIN, "-s", "vars.name=sales")
    assert_kept("sales.csv", "-m", LAST, "-s", "vars.name=other", *PREDICT, "sales.csv")


@needs_links
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_link_leads_to_the_same_file(link):
    """A hard link also stands for `Sales.csv` on a disk that ignores case: one inode, two names."""
    train_on_sales()
    link(Path("other.csv"), "sales.csv")
    assert_kept("sales.csv", "-c", "net.ini", *PREDICT, "other.csv")


@pytest.mark.parametrize("model", [f"project/{LAST}", "models/m.safetensors"])
def test_the_data_is_found_from_another_working_directory(model, tmp_path, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    train_on_sales("save_file=../models/m.safetensors")
    monkeypatch.chdir(tmp_path)
    shutil.copy("project/new.csv", "new.csv")
    assert_kept("project/sales.csv", "-m", model, *PREDICT, "project/sales.csv")


@pytest.mark.parametrize("name", ["out/sales.csv", "runs/net/001/predictions.csv"])
def test_earlier_predictions_are_replaced(name):
    train_on_sales()
    Path(name).parent.mkdir(exist_ok=True)
    will_json("-c", "net.ini", *PREDICT, write(name, "old"))
    assert Path(name).read_text().startswith("sample,prediction,price\n1,")


@pytest.mark.parametrize("name", ["base.ini", "included.ini", "ops.py", "helper.py", "labels.csv"])
def test_all_that_a_config_brings_in_is_kept(name):
    table_job("train_data_file = new.csv; train_data_label_file = labels.csv; plugins = ops.py")
    write("labels.csv", "1.5\n")
    write("ops.py", "import helper\n")
    write("helper.py", "WIDTH = 3\n")
    write("included.ini", "seed = 1\n")
    Path("net.ini").rename("base.ini")
    write("net.ini", "[will]\nextends = base.ini\nload_ini = included.ini\n")
    assert_kept(name, *TRAIN, *PREDICT, name)
    assert_kept(name, *TRAIN, "-s", f"save_file={name}")


@pytest.mark.parametrize("data", ["pets", "list.txt"])
def test_the_images_of_a_folder_or_list_are_kept(data):
    names = ["pets/cat/a b.png", "pets/dog/c.png"]
    for seed, name in enumerate(names):
        save_image(name, seed)
    write("list.txt", f"{names[0]} 0\n{names[1]} 1\n")
    layers = ("image_width = 2", "type = fc; node = 2; active = softmax")
    write("net.ini", chain_ini(*layers, common="train_epoches = 1"))
    named = ("-s", f"train_data_file={data}")
    assert_kept(names[0], *TRAIN, *named, "-s", f"save_file={names[0]}")
    assert_kept(names[0], "-c", "net.ini", "--predict", data, "--graph", names[0])
    will_json(*TRAIN, *named)
    assert_kept(names[0], "-c", "net.ini", "--graph", names[0])
    for _ in range(2):
        will_json("-c", "net.ini", "--predict", data, "-o", "pets/p.csv", "--graph", "net.png")


def test_the_labels_beside_idx_images_are_kept():
    Path("digits").mkdir()
    write("digits/train-images-idx3-ubyte", "images")
    labels = write("digits/train-labels-idx1-ubyte", "labels")
    for data in ("digits", "digits/train-images-idx3-ubyte"):
        assert_kept(labels, "-c", job(f"train_data_file = {data}; save_file = {labels}"), "--train")


def test_the_files_of_any_run_are_kept():
    will_json("-c", job(name="other.ini"), "--train")
    job()
    for name in ("log.csv", "config.ini", "report.html"):
        path = f"runs/other/001/{name}"
        assert_kept(path, *TRAIN, "--predict", "test.npz", "-o", path)
    path = "runs/other/001/last.safetensors"
    assert_kept(path, *TRAIN, "--export", path)
    assert_kept(path, *TRAIN, "-s", f"save_file={path}")
    assert_kept(path, *TRAIN, "--export", "runs/other/001/refit.safetensors")


def test_saving_keeps_the_files_to_predict():
    table_job("train_data_file = sales.csv")
    assert_kept("new.csv", *TRAIN, "-s", "save_file=new.csv", "--predict", "new.csv")


def test_a_search_keeps_its_data():
    pytest.importorskip("optuna")
    job("validation_split = 0.2; batch = search(8, 16); save_file = train.npz")
    assert_kept("train.npz", "-c", "net.ini", "--search")


@pytest.mark.parametrize("pattern", ["part{epoch}-0.75.npz", "part%d-%.2f.npz"])
def test_no_numbered_checkpoint_replaces_an_input(pattern):
    job(f"test_data_file = part2-0.75.npz; save_epoch = 1; save_format = {pattern}")
    Path("test.npz").rename("part2-0.75.npz")
    assert_kept("part2-0.75.npz", *TRAIN)


@pytest.mark.parametrize(
    "flags",
    [
        ("--graph", "a.dot", "--predict", "test.npz", "-o", "./a.dot"),
        ("--export", "M.bin", "-s", "save_file=m.bin"),
        ("--export", "m2.bin", "-s", "save_format=m{epoch}.bin", "-s", "save_epoch=1"),
        ("--init", "test.npz", "--predict", "test.npz", "-o", "test.ini"),
    ],
)
def test_two_outputs_never_share_a_file(flags):
    job()
    result = will(*TRAIN, *flags)
    assert (result.exit_code, "twice" in result.stderr) == (2, True)
    assert not Path("runs").exists()


def test_only_saving_may_replace_the_weights_that_it_started_from():
    will_json("-c", job("save_file = m1.safetensors"), "--train")
    again, before = (*TRAIN, "-m", "m1.safetensors"), Path("m1.safetensors").read_bytes()
    assert_kept("m1.safetensors", *again, "-s", "save_file=", "--export", "m1.safetensors")
    numbered = ("-s", "save_format=m%d.safetensors", "-s", "save_epoch=1")
    assert_kept("m1.safetensors", *again, *numbered)
    will_json(*again)
    assert Path("m1.safetensors").read_bytes() != before


def test_a_brain_saves_over_its_model_but_not_over_its_data_or_run():
    table_job()
    (brain := brain_for()).train("sales.csv")
    brain.save("m.safetensors")
    brain.load_model("m.safetensors")
    brain.save("m.safetensors")
    for name in ("sales.csv", "net.ini", LAST):
        before = Path(name).read_bytes()
        with pytest.raises(InputError, match=r"save\(\) would overwrite"):
            brain.save(name)
        assert Path(name).read_bytes() == before
