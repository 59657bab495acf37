"""The account of what was read, on the console, in --summary and in the report."""

from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, will, will_json, write
from support.data import IMAGE_INPUT, loaded, save, save_image

from will.data import sources
from will.data.account import account_of
from will.data.dataset import Data
from will.reports.samples_read import examples

TWO_CLASSES = "type = fc; node = 2; active = softmax"


@pytest.fixture
def photos():
    for seed, name in enumerate(["cat/1", "cat/2", "Cat/3", "dog/1", "dog/2", "cover"]):
        save_image(f"pets/{name}.png", seed)
    save("pets/dog/3.png", b"")
    common = "train_data_file = pets; skip_bad_images = 1; validation_split = .2; train_epoches = 1"
    write("net.ini", chain_ini(IMAGE_INPUT, TWO_CLASSES, common=common))


def test_training_the_summary_and_the_report_agree(photos):
    trained, summary = will("-c", "net.ini", "--train"), will("-c", "net.ini", "--summary")
    report = Path("runs/net/001/report.html").read_text()
    for text in (trained.stderr.partition("epoch 1/1")[0], summary.stdout, report):
        assert "train       4 samples from pets" in text and "cat (2), dog (2)" in text
        assert "left out of 7: 1 outside the class folders, 1 unreadable" in text
        assert "validation  1 sample, held out" in text
    assert "as the net sees them" in summary.stdout
    assert f"{Path('pets/dog/1.png')} (dog)" in summary.stdout
    assert "counting &#x27;Cat&#x27; as" in report or Path("pets/Cat").samefile("pets/cat")
    assert f'title="{Path("pets/dog/1.png")}: values' in report
    train = will_json("-c", "net.ini", "--summary")["data"]["train"]
    assert (train["used"], sum(train["left_out"].values())) == (4, 2)


def test_a_summary_needs_no_data(photos):
    result = will("-c", "net.ini", "--summary", "-s", "train_data_file=gone")
    assert result.exit_code == 0 and "layer_out" in result.stdout and "gone" in result.stderr


def test_a_table_is_shown_as_the_net_gets_it():
    save("t.csv", "size,coat,price\n1,long,5\n,long,6\n3,short,70\n")
    train = loaded("t.csv", "node = 3", "node = 1; active = none", more="missing_values = drop")
    text = "\n".join(account_of(Data(train.schema, train)).lines())
    assert "left out of 3: 1 with missing values" in text and "price (5 to 70)" in text
    assert "number:   size" in text and "category: coat" in text
    first, second = examples(train, 5)
    assert first.values() == "size: -1, coat=long: 1, coat=short: -1" and second.truth == "70"


def test_a_reader_that_loses_a_sample_is_caught(monkeypatch):
    def lossy(request, read=sources.read_part):
        return read(request).subset(np.arange(1, 3))

    monkeypatch.setattr(sources, "read_part", lossy)
    with pytest.raises(AssertionError, match="a sample has vanished"):
        loaded(save("t.csv", "a,b,y\n1,2,0\n2,1,1\n3,3,0\n"))


def test_flags_saved_as_bytes_are_warned_of():
    flags = np.eye(4, dtype=np.uint8)
    np.savez("train.npz", x=flags, y=[0, 1, 0, 1]), np.save("floats.npy", flags / 1)
    common = "train_data_file = train.npz; train_epoches = 1"
    write("net.ini", chain_ini("node = 4", TWO_CLASSES, common=common))
    assert "its bytes reach only 1" in will("-c", "net.ini", "--train").stderr
    assert "far larger" in will("-c", "net.ini", "--predict", "floats.npy").stderr
    assert "warning" not in will("-c", "net.ini", "--predict", "train.npz").stderr
