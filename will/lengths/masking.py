"""Leads the lengths through a net, and keeps padding out of each op that mixes steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from will.activations.base import Elementwise
from will.activations.batch_norm import BatchNorm
from will.activations.dropout import Dropout
from will.activations.l2_normalize import L2Normalize
from will.activations.layer_norm import LayerNorm, RmsNorm
from will.activations.local_norm import ResponseNorm
from will.activations.per_channel import LayerScale, Normalize
from will.activations.softmax import PixelSoftmax
from will.base.arrays import Array
from will.errors import OptionError
from will.layers.attention import Attention
from will.layers.combine import Combine
from will.layers.conv import Conv
from will.layers.direct import Direct
from will.layers.embedding import Embedding
from will.layers.extract import Extract
from will.layers.full_connect import FullConnect
from will.layers.null import padding_of
from will.layers.pool import Pool
from will.layers.position_embedding import PositionEmbedding
from will.layers.recurrent import Gru, Lstm, Rnn
from will.layers.slice import Slice
from will.layers.statistics_pool import StatisticsPool
from will.lengths import ops
from will.lengths.batch_norm import PaddedBatchNorm
from will.net import IDS, Links, NetLayer, Node, Output
from will.ops.base import Op

_OF_ONE_STEP = (
    Dropout,
    L2Normalize,
    LayerNorm,
    RmsNorm,
    LayerScale,
    Normalize,
    ResponseNorm,
    Extract,
)
_SUMMARISE = "first sum the steps up, with a global pool or with type = slice and start = -1"


class PaddingError(OptionError):
    """An op whose result would depend on the padding."""

    def __init__(self, node: Node, message: str, key: str = "") -> None:
        super().__init__(message, key)
        self.node = node


@dataclass(frozen=True, eq=False)
class _Lengths:
    node: Node
    table: Array
    """The length for an input of 1 step, 2 steps and so on."""
    source: Node
    """The padded input that it comes from."""


def mask_padding(layers: Sequence[NetLayer], links: Links) -> None:
    """Rewires the nodes that follow a padded input. It adds nodes that no layer lists."""
    masking, by_name = _Masking(), {layer.name: layer for layer in layers}
    for source in (by_name[name].nodes[0] for name in links.firsts):
        if (padding := padding_of(source.op)) is not None:
            masking.begin(source, padding)
    for node in (node for layer in layers for node in layer.nodes):
        masking.take(node)
    for last in (by_name[name].nodes[-1] for name in links.lasts):
        if last in masking.lengths and type(last.op) is not PixelSoftmax:
            message = f"gives a padded sequence, which cannot be scored; {_SUMMARISE}"
            raise PaddingError(last, f"{message}, or end in pixel_softmax to label each step")


def require_scorable(output: Output) -> None:
    if type(output.node.op) is PixelSoftmax and output.node.inputs[1:] != output.loss.inputs[2:]:
        message = f"cost = {output.cost.name} would count padded steps; use pixel_cross_entropy"
        raise OptionError(message)


class _Masking:
    def __init__(self) -> None:
        self.lengths: dict[Node, _Lengths] = {}
        """The lengths of each padded value."""
        self._zeroed: dict[Node, Node] = {}

    def begin(self, source: Node, padding: float) -> None:
        shape = source.shape
        if source.dtype and not (padding >= 0 and padding.is_integer()):
            raise PaddingError(source, "holds ids, so padding_value must be one", "padding_value")
        if shape.width == 1 and not (source.dtype and shape.is_flat):
            message = "has no steps to pad; write its shape as data = STEPS, 1, FEATURES"
            raise PaddingError(source, message, "padding_value")
        steps = shape.size if shape.is_flat else shape.width
        op = ops.InputLengths(steps=steps, padding=padding if source.dtype else math.nan)
        self.lengths[source] = _Lengths(_node(source, op, source), np.arange(1, steps + 1), source)

    def take(self, node: Node) -> None:
        padded = [self.lengths[each] for each in node.inputs if each in self.lengths]
        if not padded:
            return
        if not all(np.array_equal(each.table, padded[0].table) for each in padded):
            raise PaddingError(
                node, "joins sequences of different lengths; give its branches the same padding"
            )
        if len({each.source for each in padded}) > 1:
            raise PaddingError(node, f"joins the padded sequences of two inputs; {_SUMMARISE}")
        if not (source := padded[0].source).dtype:  # its NaN would reach the weights' gradients
            node.inputs = tuple(self._zero(x) if x is source else x for x in node.inputs)
        lengths = self._of_ids(node) if node.inputs[0].dtype else self._of_floats(node, padded[0])
        if lengths and len(np.unique(lengths.table)) > 1:
            self.lengths[node] = lengths

    def _of_ids(self, node: Node) -> _Lengths:
        op, padding = node.op, padding_of(self.lengths[node.inputs[0]].source.op) or 0
        if type(op) is Embedding and padding >= op.id_count():
            raise PaddingError(
                node,
                f"has no vector for the padding id; set num_embeddings = {padding + 1:.0f}",
                "num_embeddings",
            )
        keeps_steps = type(op) is Extract and not op.input.is_flat
        if not (type(op) is Embedding or op.is_identity(True) or keeps_steps):
            raise PaddingError(node, f"{op.name} cannot take padded ids; put it after an embedding")
        return self.lengths[node.inputs[0]]

    def _of_floats(self, node: Node, lengths: _Lengths) -> _Lengths | None:
        """The lengths of the node's value, or None if it is no sequence."""
        op, x = node.op, node.inputs[0]
        if isinstance(op, Elementwise) or type(op) in (*_OF_ONE_STEP, Combine):
            return lengths
        if type(op) is Direct and op.output.width == op.input.width:
            return lengths
        if type(op) is FullConnect:
            node.inputs = (self._zero(x),)
            return None
        if type(op) is StatisticsPool:
            _rewire(node, op, self._zero(x), lengths.node)
            return None
        if type(op) is Conv or (type(op) is Pool and not op.reverse):
            return self._window(node, op, lengths)
        if type(op) is Slice:
            return self._slice(node, op, lengths)
        if type(op) is PositionEmbedding and op.input.height == 1:
            if op.stored_grid[0] > 1 or op.stored_grid[1] < op.input.width:
                message = f"grid must be one number, and at least the {op.input.width} steps"
                raise PaddingError(node, message, "grid")
            op.interpolate = False  # or a step's vector would depend on the padding
            return _changed(node, lengths, int(op.class_token))
        if type(op) is Attention and op.key_mask:
            message = "takes a mask or padded sequences, not both; remove padding_value"
            raise PaddingError(node, message, "key_mask")
        if type(op) is BatchNorm and op.bn_type != "per_active":
            op = PaddedBatchNorm(**{name: getattr(op, name) for name in op.declared})
        elif type(op) is not PixelSoftmax and (
            type(op) not in (Attention, Lstm, Gru, Rnn) or op.input.height > 1
        ):
            raise PaddingError(
                node, f"{op.name} would mix padding into the real steps; {_SUMMARISE}"
            )
        _rewire(node, op, x, lengths.node)
        if type(op) is not Attention:
            self._zeroed[node] = node
        return lengths

    def _window(self, node: Node, op: Conv | Pool, lengths: _Lengths) -> _Lengths:
        x, slide = node.inputs[0], op.window.columns
        before, reach, stride = slide.before, slide.reach, slide.stride
        if op.padding_width == "same" and (reach - 1) // 2 != max(reach - stride, 0) // 2:
            raise PaddingError(
                node,
                "with a stride, padding = same would shift each sequence by its padded length; "
                f"set padding = {(reach - 1) // 2}, 0",
                "padding_width",
            )
        offset = stride - 1
        if isinstance(op.padding_width, int):
            offset = 2 * before - reach + stride
            offset = min(offset, before) + stride - 1 if slide.round_up else offset
        if op.padding_width != "causal" and (reach > 1 or before):
            if isinstance(op, Conv) or op.pool_type != "max":
                node.inputs = (self._zero(x),)
            else:
                node.inputs = (_node(node, ops.RepeatLast(), x, lengths.node),)
            uncounted = op.padding_width != "same" or getattr(op, "pool_type", "") == "average"
            if isinstance(op, Pool) and op.pool_type != "max" and uncounted:
                pooled = Node(f"{node.name} (sums)", node.layer, op, node.inputs)
                _rewire(node, ops.MeanOfRealSteps(op), pooled, lengths.node)
        return _changed(node, lengths, offset, stride)

    def _slice(self, node: Node, op: Slice, lengths: _Lengths) -> _Lengths:
        x, start, stop = node.inputs[0], op.start, op.stop or 0
        if start >= 0:
            node.inputs = (self._zero(x) if start else x,)
            return _changed(node, lengths, min(stop, 0) - start)
        if stop > 0:
            message = "of padded sequences, start and stop must both count from the end"
            raise PaddingError(node, message, "stop")
        _rewire(node, ops.SliceFromEnd(start=start, count=node.shape.width), x, lengths.node)
        return _changed(node, lengths, stop)

    def _zero(self, x: Node) -> Node:
        if x not in self._zeroed:
            zeroed = _node(x, ops.ZeroPadding(), x, self.lengths[x].node)
            self._zeroed[x] = self._zeroed[zeroed] = zeroed
            self.lengths[zeroed] = self.lengths[x]
        return self._zeroed[x]


def _changed(node: Node, lengths: _Lengths, offset: int, stride: int = 1) -> _Lengths:
    op = ops.NewLengths(steps=node.shape.width, offset=offset, stride=stride)
    table = op.of(lengths.table)
    same = np.array_equal(table, lengths.table)
    return lengths if same else _Lengths(_node(node, op, lengths.node), table, lengths.source)


def _node(owner: Node, op: Op, *inputs: Node) -> Node:
    op.link(*(each.shape for each in inputs))
    dtype = IDS if isinstance(op, ops.Lengths) else None
    return Node(f"{owner.name} ({op.name})", owner.layer, op, inputs, dtype=dtype)


def _rewire(node: Node, op: Op, *inputs: Node) -> None:
    op.link(*(each.shape for each in inputs))
    node.op, node.inputs = op, inputs
