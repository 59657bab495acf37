"""A net's ops as ONNX nodes."""

from collections.abc import Mapping

from will.activations.base import Elementwise
from will.errors import InputError
from will.export.builder import GraphBuilder
from will.export.elementwise import traced
from will.export.verification import converter_fault
from will.net import Node
from will.ops.onnx import OnnxContext, converter_of
from will.ops.registry import is_built_in
from will.runtime.averaging import averages_exponentials
from will.runtime.ensemble import Ensemble
from will.runtime.model import Model
from will.tracing.trace import NotElementwiseError


class _NotExportableError(Exception):
    pass


def add_net(add: GraphBuilder, model: Model, inputs: Mapping[str, str]) -> dict[str, str]:
    """Adds the model's nodes, and returns each output's value."""
    if not isinstance(model, Ensemble):
        return _add_one(add, model, inputs, "")
    folds = [_add_one(add, each, inputs, f"fold{at}/") for at, each in enumerate(model.members, 1)]
    add.scope = "folds"
    return {
        name: add("Log", add("Mean", *(add("Exp", fold[name]) for fold in folds)))
        if averages_exponentials(output)
        else add("Mean", *(fold[name] for fold in folds))
        for name, output in model.net.outputs.items()
    }


def _add_one(
    add: GraphBuilder, model: Model, given: Mapping[str, str], prefix: str
) -> dict[str, str]:
    net, stored, refused = model.net, model.parameters.stored(), []
    values = {node: given[name] for name, node in net.inputs.items()}
    for node in (each for each in net.nodes if each.inputs):
        inputs = [values[source] for source in node.inputs]
        values[node] = inputs[0]
        if node.op.is_identity(training=False):
            continue
        add.scope = prefix + (node.tied_to or node.name)
        tensors = {key: stored[name] for key, name in node.tensors.items()}
        try:
            context = OnnxContext(add, node.op, inputs, tensors, node.quantised)
            values[node] = _convert(model, node, context)
        except _NotExportableError as error:
            refused.append(f"[{node.layer}] {node.op.name} cannot be exported to ONNX: {error}")
    if refused:
        raise InputError("\n".join(refused))
    return {name: values[each.node] for name, each in net.outputs.items()}


def _convert(model: Model, node: Node, g: OnnxContext) -> str:
    op, why = node.op, "it has no converter"
    if converter := converter_of(op):
        if not is_built_in(converter) and (fault := converter_fault(model, node, g.tensors)):
            raise _NotExportableError(f"{fault}; correct {converter.__qualname__}")
        if result := converter(op, g):
            return result
    if isinstance(op, Elementwise):
        try:
            return traced(op, g)
        except NotElementwiseError as error:
            why = f"{why}, and its formula cannot be traced ({error})"
    raise _NotExportableError(
        f"{why}; give the class {type(op).__name__} a method marked @will.onnx_converter "
        "(see docs/extending.md), or export .safetensors"
    )
