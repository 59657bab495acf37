"""Whole numbers reach a layer that takes ids as they are, from any source."""

import re

import numpy as np
import pytest
from support import assert_close, chain_ini, model_of, require, will, will_json, write
from support.op_cases import LastDigit

from will import Brain, DataPreparer, InputError, register

EMBEDDING = "type = embedding; num_embeddings = 256; node = 3"
CLASSES = "type = fc; node = 2; active = softmax"


def brain_of(*layers, common="", more=""):
    brain = Brain(quiet=True)
    brain.register(LastDigit)
    brain.load(write("net.ini", chain_ini(*layers, common=common) + more))
    return brain


@pytest.mark.parametrize("kernels", ["reference", "fast"])
@pytest.mark.parametrize(
    ("dtype", "first"),
    [("u1", 250), ("i1", 120), (">i4", 2**24), ("i8", 2**62), ("u8", 2**62), ("f8", 2**50)],
)
def test_ids_arrive_undivided_and_unrounded(dtype, first, kernels):
    ids = first + np.arange(6).reshape(2, 3)
    layers = "type = direct; width = 3; height = 1", "type = direct; node = 3", "type = digit"
    brain = brain_of("node = 3", *layers, common=f"kernels = {kernels}")
    np.testing.assert_array_equal(brain.predict(ids.astype(dtype)), ids % 10)
    np.testing.assert_array_equal(brain.net["layer_2"].A(ids.astype(dtype)).array.T, ids)


def test_ids_get_buffers_of_their_own_dtype_and_no_gradient():
    model = model_of(chain_ini("node = 4", "type = extract; channel = 3", EMBEDDING, CLASSES))
    memory = model.program([model.net.loss], 3, training=True).plan.memory
    ids = {node.name for node, buffer in memory.values.items() if buffer.dtype == np.int64}
    assert ids == {"layer_in", "layer_1"}
    assert {node.name for node in memory.gradients} == {"layer_2", "layer_out", "cost"}


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        (
            ["node = 4", "type = fc; node = 2", EMBEDDING],
            "[layer_out] embedding takes ids (whole numbers), but layer_1 gives floats",
        ),
        (["node = 4; active = relu", EMBEDDING], "but layer_in.relu gives floats"),
        (["node = 4", "type = embedding; node = 2"], "embedding needs num_embeddings"),
        (
            ["node = 4; next = layer_1, layer_out", "type = digit", "type = combine"],
            "[layer_out] combine takes floats, but layer_in holds ids (whole numbers) for layer_1",
        ),
    ],
)
def test_an_op_that_cannot_take_its_dtype_is_a_config_error(layers, words):
    brain = brain_of(*layers)
    if "next" in layers[0]:
        brain.set_options("layer_in", next="layer_1, layer_out")
    with pytest.raises(InputError, match=rf"net\.ini:\d+: .*{re.escape(words)}"):
        brain.init()


@pytest.mark.parametrize(
    ("row", "dtype", "words"),
    [
        ([0, 256], "i8", "holds 256, but the net's ids run from 0 to 255"),
        ([2**63, 0], "u8", "holds 9223372036854775808, but the net's ids"),
        ([-1, 0], "i1", "holds -1, but ids count from 0"),
        ([1.5, 0], "f8", "holds 1.5, but this net takes ids"),
        ([2**24 + 1, 0], "f4", "float32 may have rounded"),
    ],
)
def test_what_is_no_id_is_refused(row, dtype, words):
    brain, x = brain_of("node = 2", EMBEDDING, CLASSES), np.array([[0, 1], row], dtype)
    for action in (lambda: brain.predict(x), lambda: brain.train(x, [0, 1])):
        with pytest.raises(InputError, match=f"sample 2 .*{re.escape(words)}"):
            action()


def test_each_column_has_the_range_of_the_embeddings_that_read_it():
    more = "[layer_in]\nnext = layer_1, layer_a\n[layer_a]\ntype = extract\nstart = 1\n"
    more += "next = layer_b\n[layer_b]\ntype = embedding\nnum_embeddings = 5\nnode = 3\n"
    text = chain_ini("node = 3", "type = extract", EMBEDDING, "type = combine")
    model = model_of(text.replace("next = layer_1\n", "") + more + "next = layer_out\n")
    assert model.net.id_counts["layer_in"].ravel().tolist() == [256, 5, 2**63 - 1]


@pytest.mark.parametrize("key", ["normalize = standard", "trans = 1\nd_noise = 0.1"])
def test_ids_are_never_normalised_or_augmented(key):
    brain = brain_of("node = 2", EMBEDDING, CLASSES, more=f"[data_preparer]\n{key}\n")
    with pytest.raises(InputError, match="is set, but this net takes ids"):
        brain.train([[0, 1], [2, 3]], [0, 1])


def test_a_preparers_ids_are_checked_in_every_epoch():
    @register("counting")
    class Counting(DataPreparer):
        def prepare(self, x, y, epoch, random):
            return (x + 253 + epoch).astype("i4"), y

    brain = brain_of("node = 1", EMBEDDING, CLASSES, more="[data_preparer]\nmode = counting\n")
    brain.register(Counting)
    with pytest.raises(InputError, match="epoch 2: sample 2 holds 256"):
        brain.train([[0], [1]], [0, 1])


def test_a_table_of_ids_trains_predicts_and_exports():
    random = np.random.default_rng(0)
    ids, worth = random.integers(0, 20, (400, 2)), random.normal(5000, 1000, 20)
    prices = worth[ids[:, 0]] - worth[ids[:, 1]] / 2
    rows = (f"{a},{b},{price}" for (a, b), price in zip(ids, prices, strict=True))
    write("sales.csv", "\n".join(["shop,item,price", *rows]))
    common = "train_data_file = sales.csv; test_data_file = sales.csv; batch = 20; solver = adam"
    common += "; learn_rate_base = 0.02; train_epoches = 10"
    ini = write("net.ini", chain_ini("node = 2", EMBEDDING, "type = fc; node = 1", common=common))
    run = will_json("-c", ini, "--train", "--strict")
    assert run["test_r2"] > 0.99
    assert will("-c", ini, "--check").exit_code == 0
    onnxruntime = require("onnxruntime")
    facts = will_json("-c", ini, "--predict", "sales.csv", "--export", "m.onnx")
    (outputs,) = onnxruntime.InferenceSession("m.onnx").run(None, {"input": ids})
    assert_close(outputs, [row["outputs"] for row in facts["predictions"]], 1e-5)
    write("new.csv", "shop,item\n3,4\n300,4\n")
    assert "holds 300" in will("-c", ini, "--predict", "new.csv").stderr
