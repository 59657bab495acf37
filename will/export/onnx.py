"""A model as ONNX: float32, any number of samples, with the data's scaling inside."""

import json

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from will.activations.base import Elementwise
from will.data.encoding import Encoding, Scaling
from will.devices import Array
from will.errors import InputError
from will.export import activations, elementwise, layers
from will.export.builder import Builder, Rule, Site, extents
from will.expression import NotElementwiseError
from will.layout import Shape
from will.model import Model
from will.ops import Op
from will.version import __version__

INPUT, OUTPUT = "input", "output"
_OPSET, _IR_VERSION = 17, 8  # the oldest that have every op used, so that most runtimes load them
_RULES = layers.RULES | activations.RULES | elementwise.RULES
_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph


def to_onnx(model: Model, encoding: Encoding | None = None) -> ModelProto:
    """Its input has bytes already divided by 255, and its output is in the target's own units."""
    net, encoding, add = model.net, encoding or Encoding(), Builder()
    encoding.require_fit(net.input.shape, net.output.shape)
    if 4 * model.parameters.values.size > _MOST_BYTES:
        raise InputError("an ONNX file holds at most 2 GB of weights; export .safetensors instead")
    x, add.scope = INPUT, "normalize"
    if encoding.input_scaling:
        mean, deviation = _per_channel(encoding.input_scaling, net.input.shape)
        x = add("Div", add("Sub", x, mean), deviation)
    y, add.scope = _add_net(add, model, x), "target_units"
    if encoding.target_scaling:
        mean, deviation = _per_channel(encoding.target_scaling, net.output.shape)
        y = add("Add", add("Mul", y, deviation), mean)
    if not add.nodes or add.nodes[-1].output[0] != y:
        add("Identity", y)
    add.nodes[-1].output[0] = OUTPUT
    ends = [_batch_of(INPUT, net.input.shape)], [_batch_of(OUTPUT, net.output.shape)]
    proto = helper.make_model(
        helper.make_graph(add.nodes, "will", *ends, add.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="will",
        producer_version=__version__,
    )
    names = {
        "classes": encoding.classes,
        "input_names": encoding.input_names,
        "target_names": encoding.target_names,
    }
    helper.set_model_props(proto, {key: json.dumps(each) for key, each in names.items() if each})
    return proto


def _add_net(add: Builder, model: Model, x: str) -> str:
    stored, values, refused = model.parameters.stored(), {model.net.input: x}, []
    for node in model.net.nodes[1:]:
        inputs = [values[source] for source in node.inputs]
        values[node] = inputs[0]
        if node.op.is_identity(training=False):
            continue
        add.scope = node.name
        tensors = {key: stored[f"{node.name}.{key}"] for key in node.parameters}
        try:
            values[node] = _rule_for(node.op)(Site(add, node.op, inputs, tensors))
        except NotElementwiseError as error:
            refused.append(f"[{node.layer}] {node.op.name} cannot be exported to ONNX: {error}")
    if refused:
        raise InputError("\n".join([*refused, "use other ops there, or export .safetensors"]))
    return values[model.net.output]


def _rule_for(op: Op) -> Rule:
    """Rules match exact types, since a subclass may have other maths."""
    if type(op) in _RULES:
        return _RULES[type(op)]
    if isinstance(op, Elementwise) and type(op).forward is Elementwise.forward:
        return elementwise.traced
    raise NotElementwiseError("it is neither built in nor a formula of each element")


def _per_channel(scaling: Scaling, shape: Shape) -> Array:
    return np.reshape(
        [scaling.mean, scaling.deviation], (2, -1) if shape.is_flat else (2, -1, 1, 1)
    )


def _batch_of(name: str, shape: Shape) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *extents(shape)])
