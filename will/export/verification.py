"""Runs a plugin's ONNX converter beside its op, so that a wrong one is never exported."""

from collections.abc import Mapping

import numpy as np
from onnx import checker, helper

from will.base.arrays import Array, to_device, to_host
from will.base.shape import to_nchw
from will.export.builder import IR_VERSION, OPSET, GraphBuilder, extents
from will.net import Node
from will.ops.onnx import OnnxContext, converter_of
from will.runtime.model import Model

_SAMPLES = 3
_TOLERANCE = 1e-3


def converter_fault(model: Model, node: Node, tensors: Mapping[str, Array]) -> str:
    """What is wrong with the converter of a node, on the values that random data gives it."""
    *inputs, expected = _values(model, [*node.inputs, node])
    try:
        actual = _run_converted(node, tensors, inputs)
    except Exception as error:  # a user's code, or ONNX's on a user's graph, may raise anything
        return f"its converter failed ({type(error).__name__}: {error})"
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return (
            f"its converter gives {actual.dtype} {actual.shape} "
            f"in place of {expected.dtype} {expected.shape}"
        )
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    if not np.allclose(actual, expected, rtol=0, atol=_TOLERANCE * scale, equal_nan=True):
        return "its converter gives other values than the op does"
    return ""


def _values(model: Model, nodes: list[Node]) -> list[Array]:
    """The nodes' values on random data, in ONNX's shapes and types."""
    random, count = np.random.default_rng(0), min(_SAMPLES, model.batch_size)
    with model.backend.running():
        program = model.program(nodes, count)
        for name, into in program.inputs.items():
            x = model.net.random_input(random, count, name)
            into.tensor[...] = to_device(
                2 * x - 1 if x.dtype.kind == "f" else x, model.backend.device
            )
        program.run()
        values = [to_nchw(to_host(program.value(node).tensor)) for node in nodes]
    return [
        value.astype(node.dtype or np.float32).reshape(count, *extents(node.shape))
        for node, value in zip(nodes, values, strict=True)
    ]


def _run_converted(node: Node, tensors: Mapping[str, Array], inputs: list[Array]) -> Array:
    from onnx.reference import ReferenceEvaluator  # slow to import, and only plugins need it

    add, converter = GraphBuilder(), converter_of(node.op)
    feeds = {f"input_{place}": each for place, each in enumerate(inputs)}
    assert converter is not None
    result = converter(node.op, OnnxContext(add, node.op, list(feeds), tensors))
    if not isinstance(result, str):
        raise TypeError("it must return the name of its result, as g.add does")
    for added in add.nodes:
        context = checker.C.CheckerContext()
        context.ir_version, context.opset_imports = IR_VERSION, {"": OPSET}
        checker.check_node(added, context)
    ends = [[helper.make_empty_tensor_value_info(n) for n in names] for names in (feeds, [result])]
    graph = helper.make_graph(add.nodes, node.name, ends[0], ends[1], add.constants)
    with np.errstate(all="ignore"):
        outputs: Array = ReferenceEvaluator(graph, opsets={"": OPSET}).run(None, feeds)
    return np.asarray(outputs[0])
