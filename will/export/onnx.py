"""A model as ONNX: float32, any number of samples, with the data's scaling inside."""

import json

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.preprocessing import Preprocessing, Scaling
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
    x, add.scope = INPUT, "normalize"
    if preprocessing.input_scaling:
        mean, deviation = _per_channel(preprocessing.input_scaling, net.input.shape)
        x = add("Div", add("Sub", x, mean), deviation)
    y, add.scope = add_net(add, model, x), "target_units"
    if preprocessing.target_scaling:
        mean, deviation = _per_channel(preprocessing.target_scaling, net.output.shape)
        y = add("Add", add("Mul", y, deviation), mean)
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
    names = {
        "classes": preprocessing.classes,
        "input_names": preprocessing.input_names,
        "target_names": preprocessing.target_names,
    }
    helper.set_model_props(proto, {key: json.dumps(each) for key, each in names.items() if each})
    return proto


def _per_channel(scaling: Scaling, shape: Shape) -> Array:
    return np.reshape(
        [scaling.mean, scaling.deviation], (2, -1) if shape.is_flat else (2, -1, 1, 1)
    )


def _batch_of(name: str, node: Node) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(node.dtype or np.float32))
    return helper.make_tensor_value_info(name, kind, ["batch", *extents(node.shape)])
