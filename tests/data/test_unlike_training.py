"""Later data that does not mean what the training data meant is refused, or warned of."""

import numpy as np
import pytest
from support import chain_ini, will, will_json, write
from support.data import save_image

PIXELS = np.random.default_rng(0).integers(256, size=(12, 2, 2), dtype=np.uint8)
LABELS = np.arange(12) % 2


def trained(data, inputs, more=""):
    common = f"train_data_file = {data}; train_epoches = 1; {more}"
    write("net.ini", chain_ini(inputs, "type = fc; node = 2; active = softmax", common=common))
    return will_json("-c", "net.ini", "--train")["checkpoint"]


@pytest.mark.parametrize(
    ("training", "later", "warning"),
    [
        (PIXELS / 255, PIXELS.astype(float), "far larger"),
        (PIXELS.astype(float), PIXELS / 255, "far smaller"),
        (PIXELS, PIXELS / 255 / 255, "far smaller"),
        (PIXELS, PIXELS / 255, None),
        (PIXELS / 255, PIXELS, None),
        (PIXELS.astype(float), PIXELS.astype(int), None),
    ],
)
def test_pixels_on_another_scale(training, later, warning):
    np.savez("train.npz", x=training, y=LABELS)
    np.savez("later.npz", x=later, y=LABELS)
    model = trained("train.npz", "width = 2")
    for action in (["--predict", "later.npz"], ["--test", "-s", "test_data_file=later.npz"]):
        said = will("-m", model, *action).stderr
        assert warning in said if warning else "scale" not in said


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS // 8])
@pytest.mark.parametrize("training", [np.uint8, np.int64, np.float32])
def test_the_same_pixels_in_another_type_get_the_same_answer(pixels, training):
    np.savez("train.npz", x=pixels.astype(training), y=LABELS)
    model, answers = trained("train.npz", "width = 2"), []
    for dtype in (np.uint8, np.int64, np.float32):
        np.save("later.npy", pixels.astype(dtype))
        answers.append(will("-m", model, "--predict", "later.npy").stdout)
    assert len(set(answers)) == 1 and answers[0].count("\n") == len(pixels) + 1


def test_one_image_without_an_axis_for_samples():
    np.savez("train.npz", x=np.stack([PIXELS] * 3, axis=3), y=LABELS)
    np.save("one.npy", np.zeros((2, 2, 3), np.uint8))
    result = will("-m", trained("train.npz", "width = 2; channel = 3"), "--predict", "one.npy")
    assert result.exit_code == 2 and "samples come first" in result.stderr


@pytest.fixture
def table_model():
    rows = (f"{at},{at % 3},{at % 5},{at % 7},{'xy'[at % 2]}" for at in range(12))
    write("table.csv", "\n".join(["a,b,c,d,kind", *rows]))
    return trained("table.csv", "node = 4", "label_column = kind; test_data_file = table.csv")


def test_a_table_model_refuses_images(table_model):
    save_image("cat.png")
    result = will("-m", table_model, "--predict", "cat.png")
    assert result.exit_code == 2 and "trained on a table" in result.stderr


@pytest.mark.parametrize("key", ["label_column=a", "data_preparer.normalize=none"])
def test_keys_that_training_has_settled_are_not_ignored_silently(table_model, key):
    assert "was trained" not in will("-m", table_model, "--test").stderr
    assert "was trained" in will("-m", table_model, "--test", "-s", key).stderr
