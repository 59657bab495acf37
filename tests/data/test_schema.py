"""The schema as a value, and its stored form."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close
from support.data import batch_of, loaded, schema_of, sources_of, trained_on

from will.data.features.category import Category
from will.data.features.number import Number
from will.data.features.scaling import Scaling
from will.data.schema import Input, Schema, Target
from will.errors import InputError

COLUMNS = Number("n", fill=0.0), Category("t", ("u", "v"), one_hot=True)
FITTED = Schema(
    {"layer_in": Input(COLUMNS, Scaling((0.1, 2.0, 3.0), (1.0, 0.5, 3.0)))},
    {"layer_out": Target(("kind",), ("a", "b"))},
)
FORMAT_2 = {
    "classes": ["a", "b"],
    "input_scaling": {"mean": [0.1, 2.0, 3.0], "deviation": [1.0, 0.5, 3.0]},
    "columns": [
        {"name": "n", "categories": None, "fill": 0.0},
        {"name": "t", "categories": ["u", "v"], "fill": None},
    ],
    "image_fit": {"method": "crop", "filter": "bilinear", "crop": 1.0},
    "target_names": ["kind"],
}


def test_the_stored_schema_keeps_its_form():
    stored = {
        "columns": [
            {
                "name": "n",
                "type": "number",
                "fill": 0.0,
                "edges": [],
                "scale": 1.0,
                "has_missing": False,
                "exact": False,
                "forms": [],
                "of_durations": False,
                "input": "layer_in",
            },
            {
                "name": "t",
                "type": "category",
                "categories": ["u", "v"],
                "spellings": {},
                "one_hot": True,
                "input": "layer_in",
            },
        ],
        "inputs": {
            "layer_in": {
                "features": [],
                "scaling": {"mean": [0.1, 2.0, 3.0], "std": [1.0, 0.5, 3.0]},
                "peak": None,
                "of_bytes": False,
            }
        },
        "outputs": {
            "layer_out": {
                "columns": ["kind"],
                "classes": ["a", "b"],
                "tags": None,
                "scaling": None,
                "thresholds": {},
                "unit": "",
                "quantiles": [],
                "calibration": {"margins": [], "floors": [], "own_share": 1.0},
                "mask": None,
            }
        },
        "left_out": {},
        "dialect": None,
        "seen": None,
    }
    assert json.loads(json.dumps(FITTED.to_json())) == stored
    assert schema_of(stored) == FITTED


def test_older_formats_give_the_same_schema():
    exact = replace(FITTED.input, features=(replace(COLUMNS[0], exact=True), COLUMNS[1]))
    as_in_format_1 = FORMAT_2 | {"image_fit": "crop", "target_scaling": None, "input_peak": None}
    for stored in (FORMAT_2, as_in_format_1):
        assert schema_of(stored) == replace(FITTED, inputs={"layer_in": exact})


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
def test_a_strangers_schema_is_refused(stored):
    with pytest.raises(InputError, match=r"^m\.safetensors: "):
        schema_of(stored)


KEYS = st.sampled_from(
    [
        *FITTED.to_json(),
        *FORMAT_2,
        "layer_in",
        "type",
        "input",
        "mean",
        "deviation",
        "name",
        "categories",
        "fill",
    ]
)
VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(stored=st.dictionaries(KEYS, VALUES, max_size=3))
def check_any_json(stored):
    try:
        schema = schema_of(stored)
    except InputError:
        return
    assert schema_of(schema.to_json()) == schema


def test_any_json_gives_a_schema_or_an_error():
    check_any_json()


def test_sources_remember_no_schema():
    x, sources = np.arange(8.0).reshape(4, 2), sources_of("", preparer="normalize = standard")
    first = trained_on(sources, x, ["a", "b"] * 2).schema
    second = trained_on(sources, 10 * x, ["c", "d"] * 2).schema
    assert (second.output.classes, second.input.scaling.mean) == (("c", "d"), (30, 40))
    kept = trained_on(sources, 10 * x, ["b", "a"] * 2, first).schema
    assert replace(kept, seen=None) == replace(first, seen=None)
    assert trained_on(sources, x, ["a", "b"] * 2).schema == first


def test_the_feed_scales_bytes_as_the_schema_says():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 2, 2, 3), np.uint8)
    np.savez("a.npz", x=pixels, y=[0, 1, 0, 1])
    train = loaded("a.npz", "width = 2; channel = 3", preparer="normalize = standard")
    scaling = train.schema.input.scaling
    assert_close(batch_of(train)[0], (pixels / 255 - scaling.mean) / scaling.std, 1e-12)
