"""A model as ONNX: float32, any number of samples, with the data's scaling in the graph."""

import json

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from will.data.preprocessing import Preprocessing
from will.errors import InputError
from will.export.builder import IR_VERSION, OPSET, GraphBuilder, extents
from will.export.net import add_net
from will.net import Node
from will.runtime.model import Model
from will.version import __version__

INPUT, OUTPUT = "input", "output"
_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph


def to_onnx(model: Model, preprocessing: Preprocessing | None = None) -> ModelProto:
    """Its input has bytes already divided by 255, and its output is in the target's own units."""
    net, preprocessing, add = model.net, preprocessing or Preprocessing(), GraphBuilder()
    preprocessing.require_fit(net.input.shape, net.output.shape)
    if 4 * model.parameters.values.size > _MOST_BYTES:
        raise InputError("an ONNX file holds at most 2 GB of weights; export .safetensors instead")
    x = INPUT
    for transform in preprocessing.of_inputs:
        x = transform.to_onnx(add, x, net.input.shape)
    y = add_net(add, model, x)
    add.scope = "target_units"
    for transform in reversed(preprocessing.of_targets):
        y = transform.to_onnx(add, y, net.output.shape)
    if not add.nodes or add.nodes[-1].output[0] != y:
        add("Identity", y)
    add.nodes[-1].output[0] = OUTPUT
    ends = [_batch_of(INPUT, net.input)], [_batch_of(OUTPUT, net.output)]
    proto = helper.make_model(
        helper.make_graph(add.nodes, "will", *ends, add.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="will",
        producer_version=__version__,
    )
    helper.set_model_props(proto, dict(sorted(_metadata(preprocessing).items())))
    return proto


def _metadata(preprocessing: Preprocessing) -> dict[str, str]:
    return {
        key: json.dumps(value)
        for transform in preprocessing.transforms
        for key, value in transform.onnx_metadata().items()
    }


def _batch_of(name: str, node: Node) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(node.dtype or np.float32))
    return helper.make_tensor_value_info(name, kind, ["batch", *extents(node.shape)])
