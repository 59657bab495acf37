"""The key `precision`."""

import numpy as np
import pytest
from support import assert_close, model_of, output_of, random_batch, settings_of

from will.data.schema import Schema
from will.errors import InputError
from will.export.onnx import to_onnx
from will.export.round_trip import try_out
from will.plan.frozen import frozen_backbones

NET = """
[will]
extends = transformer.ini, resnet18.ini
[layer_in]
data = {data}
next = layer_body
[layer_body]
{body}
need_train = 0
precision = {precision}
next = layer_out
[layer_out]
type = full_connect
node = 3
"""


def transformer(precision="int8"):
    return NET.format(
        data="9, 1, 128", body="type = transformer\ndropout_rate = 0", precision=precision
    )


def test_it_reaches_the_layers_of_nested_blocks_and_the_key_of_their_features():
    nets = [settings_of(transformer(precision)).net for precision in ("float32", "int8")]
    found = [[node.op.name for node in net.nodes if node.quantised] for net in nets]
    assert found == [[], 2 * ["attention", "conv", "conv"]]
    assert len({frozen_backbones(net)["layer_in"].describe() for net in nets}) == 2


def test_a_convnet_ignores_it():
    text = NET.format(data="32, 32, 3", body="type = resnet18\npretrained =", precision="int8")
    assert not any(node.quantised for node in settings_of(text).net.nodes)


def test_another_precision_is_refused():
    with pytest.raises(InputError, match=r"precision.*float32, int8"):
        settings_of(transformer("int4"))


def test_the_export_is_small_and_agrees():
    onnxruntime = pytest.importorskip("onnxruntime")
    models = [model_of(transformer(precision)) for precision in ("float32", "int8")]
    large, small = (to_onnx(model).SerializeToString() for model in models)
    assert len(small) < 0.35 * len(large)
    x = np.float32(random_batch(models[1].net, 3)[0])
    session = onnxruntime.InferenceSession(small)
    (y,) = session.run(None, {session.get_inputs()[0].name: x})
    exact, rounded = (output_of(model, x).reshape(y.shape) for model in models)
    assert_close(y, rounded, 2e-2)
    assert np.abs(y - rounded).mean() < np.abs(y - exact).mean()
    assert try_out(small, models[1], Schema(), raw=False).agrees
