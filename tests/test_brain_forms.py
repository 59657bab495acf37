"""A Brain takes what the command line takes, and travels to other processes."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import assert_close, chain_ini, require, will, will_json, write
from support.photos import photo, photo_job
from support.runs import brain_for, job, samples

from will import Brain, EpochDone, InputError

SMALL = {"train_epoches": 2, "folds": 2, "threads": 1}


def predicted(*arguments):
    return np.array([row["outputs"] for row in will_json(*arguments)["predictions"]])


@pytest.fixture
def sales():
    random = np.random.default_rng(0)
    size, shop = random.normal(50, 9, 60).round(1), random.choice(["north", "south"], 60)
    frame = require("pandas").DataFrame({"size": size, "shop": shop, "price": 2 * size + 9})
    frame.loc[3, "size"] = np.nan
    frame.round(1).to_csv("sales.csv", index=False)
    return frame.round(1)


def test_every_form_of_a_photo_gives_what_predict_gives():
    brain = brain_for(photo_job(each=4), train_data_file=None, train_epoches=1)
    brain.set_options("data_preparer", image_fit="crop", image_crop=0.8)
    brain.train("photos")
    brain.save("m.safetensors")
    image = photo((200, 90, 40), 1).resize((150, 110))
    image.save("new.png")
    image.save("new.jpg")
    png, jpeg = predicted("-m", "m.safetensors", "--predict", "new.png", "--predict", "new.jpg")
    pixels = np.asarray(image)
    for x in ("new.png", Path("new.png"), image, pixels, pixels[None], [pixels]):
        assert_close(brain.predict(x), [png], 1e-5)
    assert_close(brain.predict([Image.open("new.jpg"), "new.png", pixels]), [jpeg, png, png], 1e-5)
    assert_close(
        brain.predict("photos"), predicted("-m", "m.safetensors", "--predict", "photos"), 1e-5
    )
    paths = sorted(Path("photos").glob("*/*"))
    labels, images = [path.parent.name for path in paths], list(map(Image.open, paths))
    loss = pytest.approx(brain.test("photos")["test_loss"], 1e-5)
    assert brain.test(paths, labels)["test_loss"] == loss
    assert brain.test(images, labels)["test_loss"] == loss
    assert len(brain.train(images, labels)) == 1
    with pytest.raises(InputError, match="as uint8"):
        brain.predict(pixels / 255)


def test_a_table_trains_and_predicts_alike_in_every_form(sales):
    x, y, results = sales[["size", "shop"]], sales["price"], []
    for data in (("sales.csv",), (sales,), (x, y), (x.to_dict("records"), y.to_numpy())):
        brain = brain_for("table.ini", **SMALL)
        brain.train(*data)
        results.append(brain.predict(sales[["price", "shop", "size"]]))
    brain.save("m.safetensors")
    expected = predicted("-m", "m.safetensors", "--predict", "sales.csv")
    for outputs in (
        *results,
        brain.predict("sales.csv"),
        pickle.loads(pickle.dumps(brain)).predict(x),
    ):
        assert_close(outputs, expected, 1e-5)
    for row in (x.iloc[3], {"shop": x["shop"][3], "size": None}):
        assert_close(brain.predict(row), expected[3:4], 1e-5)
    assert brain.test(x, y)["test_mae"] == pytest.approx(np.abs(expected[:, 0] - y).mean(), 1e-4)
    assert len(brain_for("table.ini", **SMALL | {"folds": 1}).train(x, y, validation=(x, y))) == 2


def test_a_dropped_row_keeps_its_place(sales):
    text = chain_ini("node = 3", "type = fc; node = 1", common="missing_values = drop")
    brain = brain_for(write("n.ini", text), train_epoches=1)
    brain.train(sales)
    assert np.flatnonzero(np.isnan(brain.predict(sales))).tolist() == [3]


def test_a_frame_of_numbers_trains_as_an_array_but_keeps_its_names(capsys):
    x = np.random.default_rng(0).normal(size=(20, 2))
    frame = require("pandas").DataFrame(x, columns=["a", "b"])
    ini = write("n.ini", chain_ini("node = 2", "type = fc; node = 1", common="train_epoches = 2"))
    of_array, of_frame = brain_for(ini), brain_for(ini)
    of_array.train(x, x[:, 0])
    of_frame.train(frame, frame["a"])
    for given in (x, frame, frame[["b", "a"]], frame.set_axis(["p", "q"], axis=1)):
        assert_close(of_frame.predict(given), of_array.predict(x), 1e-6)
    assert "taken in order as a, b" in capsys.readouterr().err
    with pytest.raises(InputError, match="it lacks 'b'"):
        of_frame.predict(frame.set_axis(["c", "a"], axis=1))


def test_a_copy_goes_its_own_way():
    brain, x, copies = brain_for(job()), samples(5)[0], []

    def keep(event):
        if isinstance(event, EpochDone):
            copies.append((copy.deepcopy(brain), brain.predict(x)))

    brain.run(callbacks=[keep])
    last = brain.predict(x)
    copy.copy(brain).run()
    assert (brain.predict(x) == last).all()
    assert (copies[0][1] != last).any()
    assert all((each.predict(x) == outputs).all() for each, outputs in copies)


OP = """
import will

@will.register("{name}")
class Op(will.Elementwise):
    def value(self, x):
        return x * {factor}
"""
POOL = """
import multiprocessing
import numpy as np

if __name__ == "__main__":
    brain = will.Brain(quiet=True)
    brain.register(Op)
    brain.load("n.ini")
    x = np.random.default_rng(0).normal(size=(12, 2))
    brain.train(x, x[:, 0])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert (pool.map(brain.predict, [x])[0] == brain.predict(x)).all()
"""


def test_a_spawned_worker_gets_the_plugins_classes_and_folds():
    write("plugin.py", OP.format(name="half", factor=0.5))
    common = "plugins = plugin.py; folds = 2; train_epoches = 1; threads = 1"
    write(
        "n.ini",
        chain_ini("node = auto", "type = fc; node = 1; active = half, third", common=common),
    )
    script = write("main.py", OP.format(name="third", factor=0.3) + POOL)
    subprocess.run([sys.executable, script], check=True, timeout=120)


def test_chunks_give_the_same_rows_and_a_late_error_leaves_no_file(monkeypatch):
    model = ("-m", will_json("-c", photo_job(each=3), "--train")["checkpoint"], "-s", "threads=1")
    x = np.random.default_rng(0).random((7, 3, 16, 16))
    np.save("x.npy", x)
    both = (*model, "--predict", "photos", "--predict", "x.npy")
    whole = will_json(*both)["predictions"]
    monkeypatch.setattr("will.data.sources.CHUNK_VALUES", 1)
    chunked = will_json(*both, "-o", "p.csv")["predictions"]
    assert [row["sample"] for row in chunked] == [row["sample"] for row in whole]
    assert_close(*([row["outputs"] for row in rows] for rows in (chunked, whole)), 1e-5)
    good = Path("p.csv").read_text()
    assert (good.count("\n"), good) == (17, will(*both).stdout)
    for save in (np.savez, np.savez_compressed):
        save("x.npz", x=x, y=np.arange(7))
        assert will(*model, "--predict", "x.npz").stdout == will(*model, *both[-2:]).stdout
    x[6, 0] = np.nan
    np.savez("x.npz", x=x)
    assert "from sample 7 on" in will(*model, "--predict", "x.npz").stderr
    np.save("x.npy", x)
    assert "from sample 7 on: sample 1 holds a NaN" in will(*both, "-o", "p.csv").stderr
    assert (Path("p.csv").read_text(), will(*both).stdout, [*Path().glob(".*part")]) == (
        good,
        "",
        [],
    )
    Path("photos/red/002.png").write_text("")
    assert will(*model, "--predict", "photos").exit_code == 2
    skipping = will(*model, "--predict", "photos", "-s", "skip_bad_images=1")
    assert (skipping.stdout.count("\n"), "002.png" in skipping.stderr) == (9, True)


def test_an_array_of_a_known_shape_is_still_converted_and_checked(capsys):
    pixels = np.random.default_rng(0).integers(256, size=(8, 2, 3, 4), dtype=np.uint8)
    brain = Brain(quiet=True)
    brain.load(write("n.ini", chain_ini("data = 4, 3; channel = 2", "type = full; node = 2")))
    brain.set_options(train_epoches=1)
    brain.train(pixels, np.arange(8) % 2)
    whole = pixels[:2].astype(np.float32)
    for x in (whole / 255, whole, pixels[:2], pixels[2:4], whole[::-1] / 255):
        np.testing.assert_array_equal(brain.predict(x), copy.copy(brain).predict(x))
    assert "far larger" not in capsys.readouterr().err
    brain.predict(whole + 0.5)
    assert "far larger" in capsys.readouterr().err
    whole[1, 0, 0, 0] = np.nan
    with pytest.raises(InputError, match="sample 2 holds a NaN"):
        brain.predict(whole)
    given = whole[:1] / 255
    brain.predict(given)
    kept, given = weakref.ref(given), None
    gc.collect()
    assert kept() is None
