"""A model as ONNX: float32, any number of samples, with the data's scaling in the graph."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from will.data.features.symbols import Symbol
from will.data.ports import Ports
from will.data.schema import Schema, Target
from will.errors import InputError
from will.export.builder import IR_VERSION, OPSET, GraphBuilder, extents
from will.export.inputs import described, graph_inputs
from will.export.metadata import metadata
from will.export.net import add_net
from will.runtime.model import Model
from will.runtime.segmentation import mask_of
from will.version import __version__

OUTPUT = "output"
_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph
_OPSETS = {"": OPSET, "ai.onnx.ml": 2}


def to_onnx(
    model: Model,
    schema: Schema | None = None,
    raw: bool = False,
    missing_words: Sequence[str] = (),
) -> ModelProto:
    """A graph that takes the net's input, with bytes divided by 255; if `raw`, images or columns.

    Its outputs are in the targets' own units.
    """
    net, schema, add = model.net, schema or Schema(), GraphBuilder()
    schema.require_fit(Ports.of(net))
    if schema.series:
        raise InputError(
            "ONNX cannot hold how a forecast cuts, scales and blends its series; "
            "export .safetensors, and forecast with --predict or Brain.predict"
        )
    if 4 * model.parameters.values.size > _MOST_BYTES:
        raise InputError("an ONNX file holds at most 2 GB of weights; export .safetensors instead")
    ports, inputs, values = graph_inputs(net, schema, raw), [], {}
    batch: int | str = 1 if raw and not all(each.own.row for each in ports) else "batch"
    mask = mask_of(net, schema) if raw else None
    tiles = ports[0].tiles(add) if mask else None
    for each in ports:
        own, values[each.port.name] = each.add_to(add, batch, missing_words, tiles)
        inputs += own
    outputs: list[ValueInfoProto] = []
    targets = {}
    for layer, y in add_net(add, model, values).items():
        target, shape = schema.outputs.get(layer, Target()), net.layers[layer].shape
        dtype: Any = net.outputs[layer].node.dtype or np.float32
        sides: list[int | str] = [batch, *extents(shape)]
        if mask and tiles:
            y, dtype = tiles.mask(y, mask), mask.table.dtype
            sides = ["height", "width", *mask.table.shape[1:]]
        elif target.quantiles:
            y = _with_quantiles(add, y, shape.size, target)
        elif target.scaling:
            add.scope, (mean, std) = "target_units", target.scaling.per_channel(shape.is_flat)
            y = add("Add", add("Mul", y, std), mean)
        name = schema.title_of(layer) if len(net.outputs) > 1 else OUTPUT
        while any(each.name == name for each in (*inputs, *outputs)):  # a column may have that name
            name += "_"
        add.name_result(y, name)
        outputs.append(described(name, dtype, sides))
        targets[name] = target
    domains = sorted({"", *(node.domain for node in add.nodes)})
    proto = helper.make_model(
        helper.make_graph(add.nodes, "will", inputs, outputs, add.constants),
        opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
        ir_version=IR_VERSION,
        producer_name="will",
        producer_version=__version__,
    )
    facts = metadata(ports, targets)
    if missing_words and any(each.own.row for each in ports):
        facts["missing_words"] = list(missing_words)
    helper.set_model_props(proto, {key: json.dumps(facts[key]) for key in sorted(facts)})
    return proto


def _with_quantiles(add: GraphBuilder, y: str, size: int, target: Target) -> str:
    add.scope, step = "quantiles", size // (1 + len(target.quantiles))
    slices = (add("Slice", y, [at], [at + step], [1]) for at in range(0, size, step))
    parts = target.amounts([Symbol(add, each).astype(float) for each in slices])
    return add("Cast", add("Concat", *(each.name for each in parts), axis=1), to=TensorProto.FLOAT)
