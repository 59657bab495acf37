"""The preprocessing as a value: its stored form, and what a new transform needs."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, chain_ini, require, will, will_json, write
from support.data import batch_of, loaded, save, sources_of

from will import Brain
from will.data.feed import Feed
from will.data.preprocessing import Preprocessing
from will.data.transform import BatchTransform
from will.data.transforms import KINDS
from will.data.transforms.columns import Columns
from will.data.transforms.columns.one_hot import OneHotColumn, PlainColumn
from will.data.transforms.image_fit import ImageFit
from will.data.transforms.scaling import InputScaling
from will.data.transforms.seen import Seen
from will.data.transforms.targets import Classes, TargetNames
from will.errors import InputError

FITTED = Preprocessing().adding(
    Classes(("a", "b")),
    InputScaling((0.1, 2.0, 3.0), (1.0, 0.5, 3.0)),
    Columns((PlainColumn("n", fill=0.0), OneHotColumn("t", ("u", "v")))),
    ImageFit("crop"),
    TargetNames(("kind",)),
)


def test_the_stored_preprocessing_keeps_its_form():
    stored = {
        "classes": ["a", "b"],
        "input_scaling": {"mean": [0.1, 2.0, 3.0], "deviation": [1.0, 0.5, 3.0]},
        "columns": [
            {"name": "n", "categories": None, "fill": 0.0, "exact": False},
            {"name": "t", "categories": ["u", "v"], "fill": None},
        ],
        "image_fit": {"method": "crop", "filter": "bilinear", "crop": 1.0},
        "target_names": ["kind"],
    }
    assert json.loads(json.dumps(FITTED.to_json())) == stored
    assert Preprocessing.from_json(stored) == FITTED
    as_in_format_1 = stored | {"image_fit": "crop", "target_scaling": None, "input_peak": None}
    assert Preprocessing.from_json(as_in_format_1) == FITTED


@pytest.mark.parametrize(
    "stored",
    [
        [],
        {"classes": ["a", "a"]},
        {"classes": "ab"},
        {"input_scaling": {"mean": [0], "deviation": [0]}},
        {"input_scaling": {"mean": [float("nan")], "deviation": [1]}},
        {"input_scaling": {"mean": [10**400], "deviation": [1]}},
        {"target_scaling": {"mean": [0, 1], "deviation": [1]}},
        {"columns": [{}]},
        {"whitening": 1},
    ],
)
def test_a_strangers_preprocessing_is_refused(stored):
    with pytest.raises(InputError, match=r"^m\.safetensors: "):
        Preprocessing.from_json(stored, "m.safetensors")


KEYS = st.sampled_from([*FITTED.to_json(), "mean", "deviation", "name", "categories", "fill"])
VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(stored=VALUES)
def check_any_json(stored):
    try:
        preprocessing = Preprocessing.from_json(stored)
    except InputError:
        return
    assert Preprocessing.from_json(preprocessing.to_json()) == preprocessing


def test_any_json_gives_a_preprocessing_or_an_error():
    check_any_json()


def test_a_preprocessing_cannot_be_changed():
    FITTED.classes.append("c")
    assert FITTED.adding(Classes(("c", "d"))).classes == ["c", "d"]
    assert FITTED.classes == ["a", "b"]
    assert hash(FITTED) == hash(Preprocessing.from_json(FITTED.to_json()))


def test_sources_remember_no_preprocessing():
    x, sources = np.arange(8.0).reshape(4, 2), sources_of("", preparer="normalize = standard")
    first = sources.training_data(x, ["a", "b"] * 2).preprocessing
    second = sources.training_data(10 * x, ["c", "d"] * 2).preprocessing
    assert (second.classes, second.input_scaling.mean) == (["c", "d"], (30, 40))
    kept = sources.training_data(10 * x, ["b", "a"] * 2, first).preprocessing
    assert kept.without(Seen) == first.without(Seen)
    assert sources.from_arrays(x, None).preprocessing == Preprocessing()
    assert sources.training_data(x, ["a", "b"] * 2).preprocessing == first


def test_the_feeds_fused_scaling_is_the_transforms_own():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 2, 2, 3), np.uint8)
    np.savez("a.npz", x=pixels, y=[0, 1, 0, 1])
    train = loaded("a.npz", "width = 2; channel = 3", preparer="normalize = standard")
    expected = pixels / 255
    train.preprocessing.input_scaling.apply(expected)
    assert Feed(train).only_converts
    assert_close(batch_of(train)[0], expected, 1e-12)


@dataclass(frozen=True)
class Cap(BatchTransform):
    key = "cap"

    most: float

    @classmethod
    def fit(cls, training):
        return cls(float(np.median(training.x)))

    def apply(self, batch):
        np.minimum(batch, self.most, out=batch)

    def to_onnx(self, add, value, shape):
        return add("Min", value, self.most)

    def to_json(self):
        return self.most

    @classmethod
    def from_json(cls, stored):
        return cls(float(stored))


@pytest.fixture
def with_cap():
    KINDS.append(Cap)
    yield
    KINDS.remove(Cap)


def test_a_new_transform_is_one_class(with_cap):
    rows = "a,b,y\n-1,-1,0\n-1,1,1\n2,2,1\n2,0,0\n"
    common = f"train_data_file = {save('t.csv', rows)}; train_epoches = 1"
    write("net.ini", chain_ini("node = 2", "type = fc; node = 2; active = softmax", common=common))
    model = will_json("-c", "net.ini", "--train")["checkpoint"]
    assert not Feed(loaded("t.csv")).only_converts  # a GPU's feeder knows only the scaling
    x = np.float32([[5, 6], [70, 80], [-3, -4]])
    np.save("x.npy", x)
    printed = [
        row["outputs"] for row in will_json("-m", model, "--predict", "x.npy")["predictions"]
    ]
    assert printed[0] == printed[1] != printed[2]
    brain = Brain(quiet=True)
    brain.load_model(model)
    assert_close(brain.predict(x), printed, 1e-6)
    runtime = require("onnxruntime")
    assert will("-m", model, "--export", "m.onnx").exit_code == 0
    assert_close(runtime.InferenceSession("m.onnx").run(None, {"input": x})[0], printed, 1e-5)
