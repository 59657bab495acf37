"""Each kind of data is preprocessed as the first release did it.

`released-preprocessing.json` holds what that release gave for these cases: the `will_encoding` of
its checkpoint, its predictions, and the metadata and outputs of its ONNX export.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support import assert_close, chain_ini, require, will, will_json, write
from support.data import save, save_image, schema_of

from will.checkpoints.format import read_checkpoint, write_checkpoint
from will.data.stored import to_json

RELEASED = json.loads((Path(__file__).parent / "released-preprocessing.json").read_text("utf-8"))
IMAGE, FLAT = "width = 2; channel = 3", "node = 12"
CLASSIFIER, REGRESSOR = "node = 2; active = softmax", "node = 2; active = none"
STANDARD = "normalize = standard"
CASES = {  # training file and more keys, layer_in, layer_out, [data_preparer], file to predict
    "image classes": ("pets", IMAGE, CLASSIFIER, f"image_fit = crop\n{STANDARD}", "new.png"),
    "image values": ("pets.txt", IMAGE, REGRESSOR, "image_fit = pad", "new.png"),
    "array classes": ("classes.npz", FLAT, CLASSIFIER, STANDARD, "new.npy"),
    "array values": ("values.npz", FLAT, REGRESSOR, "", "new.npy"),
    "autoencoder": ("values.npz; aem = 1", FLAT, f"{FLAT}; active = none", STANDARD, "new.npy"),
    "table classes": ("t.csv; ignore_columns = p, q", "node = 3", CLASSIFIER, "", "new.csv"),
    "table values": ("t.csv; label_column = q, p", "node = 5", REGRESSOR, "", "new.csv"),
}
TABLE = """size,colour,p,q,kind
1.5,red,100,1,cat
2,blue,300,2,dog
,red,800,6,cat
7,red,50,-1,dog
"""


def wave(*shape):
    return np.sin(np.arange(np.prod(shape), dtype=float)).reshape(shape)


def write_files():
    paths = [f"pets/{kind}/{at}.png" for kind in ("cat", "dog") for at in (1, 2)]
    for seed, path in enumerate([*paths, "new.png"]):
        save_image(path, seed, size=(2, 4, 3))
    save("pets.txt", "".join(f"{path} {at / 2} {-at}\n" for at, path in enumerate(paths)))
    np.savez("classes.npz", x=3 + 5 * wave(4, 12), y=["b", "a", "a", "b"])
    np.savez("values.npz", x=3 + 5 * wave(4, 12), y=9 * wave(4, 2))
    np.save("new.npy", wave(1, 12))
    save("t.csv", TABLE)
    save("new.csv", "kind,colour,size\ndog,blue,\n")


def trained(case):
    """The weights come from a formula and do not move, so only the preprocessing is learnt."""
    data, inputs, outputs, preparer, _ = CASES[case]
    write_files()
    common = (
        f"train_data_file = {data}; missing_values = fill; train_epoches = 1; "
        "learn_rate_base = 1e-30; load_net = 1; load_file = start.safetensors; kernels = reference"
    )
    net = chain_ini(inputs, f"type = fc; {outputs}", common=common)
    write("net.ini", f"{net}[data_preparer]\n{preparer}\n")
    rows, columns = (
        12 if keys == IMAGE else int(keys.split(";")[0].split("=")[1]) for keys in (outputs, inputs)
    )
    start = {"layer_out.weight": wave(rows, columns) / 2, "layer_out.bias": wave(rows)}
    safetensors.numpy.save_file(start, "start.safetensors")
    return Path(will_json("-c", "net.ini", "--train")["checkpoint"])


def rounded(text):
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.9g}"))


@pytest.mark.parametrize("case", CASES)
def test_a_released_preprocessing_is_fitted_read_and_applied_as_it_was(case):
    released, model = RELEASED[case], trained(case)
    checkpoint = read_checkpoint(model)
    stored = schema_of(released["will_encoding"])
    pairs = [(checkpoint.schema.input, stored.input), (checkpoint.schema.output, stored.output)]
    for ours, theirs in pairs[: 1 if case == "image values" else 2]:  # those are scaled by now
        assert rounded(json.dumps(to_json(ours.scaling))) == rounded(
            json.dumps(to_json(theirs.scaling))
        )
    assert checkpoint.schema.output.classes == stored.output.classes

    write_checkpoint(model, replace(checkpoint, schema=stored))
    (row,) = will_json("-m", model, "--predict", CASES[case][-1])["predictions"]
    assert_close(row["outputs"], released["outputs"], 1e-5)

    runtime = require("onnxruntime")
    assert will("-m", model, "--export", "m.onnx").exit_code == 0
    session = runtime.InferenceSession("m.onnx")
    metadata = dict(session.get_modelmeta().custom_metadata_map)
    del metadata["onnx_input"], metadata["preprocessing"]  # the first release wrote neither
    assert metadata == released["onnx_metadata"]
    x = wave(1, *session.get_inputs()[0].shape[1:]).astype(np.float32)
    assert_close(session.run(None, {"input": x})[0][0], released["onnx_outputs"], 1e-5)
