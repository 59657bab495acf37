"""A net's ops as ONNX nodes."""

from will.activations.base import Elementwise
from will.errors import InputError
from will.export import activations, elementwise, layers
from will.export.builder import Converter, GraphBuilder, OpContext
from will.ops.base import Op
from will.runtime.model import Model
from will.tracing.trace import NotElementwiseError

_CONVERTERS = layers.CONVERTERS | activations.CONVERTERS | elementwise.CONVERTERS


def add_net(add: GraphBuilder, model: Model, x: str) -> str:
    stored, values, refused = model.parameters.stored(), {model.net.input: x}, []
    for node in model.net.nodes[1:]:
        inputs = [values[source] for source in node.inputs]
        values[node] = inputs[0]
        if node.op.is_identity(training=False):
            continue
        add.scope = node.name
        tensors = {key: stored[f"{node.name}.{key}"] for key in node.parameters}
        try:
            values[node] = _converter_for(node.op)(OpContext(add, node.op, inputs, tensors))
        except NotElementwiseError as error:
            refused.append(f"[{node.layer}] {node.op.name} cannot be exported to ONNX: {error}")
    if refused:
        raise InputError("\n".join([*refused, "use other ops there, or export .safetensors"]))
    return values[model.net.output]


def _converter_for(op: Op) -> Converter:
    """Converters match exact types, since a subclass may have other maths."""
    if type(op) in _CONVERTERS:
        return _CONVERTERS[type(op)]
    if isinstance(op, Elementwise) and type(op).forward is Elementwise.forward:
        return elementwise.traced
    raise NotElementwiseError("it is neither built in nor a formula of each element")
