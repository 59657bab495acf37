"""Cuts a net into its frozen front, whose output for a sample never changes, and its head."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

from will.base.arrays import Array
from will.base.shape import Shape
from will.layers.base import Layer, Selection
from will.layers.null import Null
from will.net import FIRST, Net, NetLayer, Node
from will.ops.registry import is_built_in


def constant_nodes(net: Net) -> set[Node]:
    """Those with the same value for a sample in every step, in training and outside it.

    The last layer is never among them, so that a head remains.
    """
    constant = {net.input}
    for node in net.nodes[1:]:
        op, learns = node.op, node.parameters and not node.frozen
        is_random = op.is_identity(training=True) != op.is_identity(training=False)
        # A plugin may draw random numbers, and its code may change under a cached result.
        varies = learns or is_random or not is_built_in(type(op))
        if not varies and node.layer != net.output.layer and constant.issuperset(node.inputs):
            constant.add(node)
    return constant


def frozen_front(net: Net) -> FrozenFront | None:
    """None unless frozen weights come before all that learns or is random."""
    constant = constant_nodes(net)
    read = {source for node in net.nodes if node not in constant for source in node.inputs}
    nodes = [node for node in net.nodes if node in constant]
    outputs = [node for node in nodes if node in read]
    if not any(node.parameters for node in nodes) or any(node.dtype for node in outputs):
        return None
    return FrozenFront(net, nodes, outputs)


@dataclass(frozen=True, eq=False)
class FrozenFront:
    net: Net
    nodes: list[Node]
    outputs: list[Node]
    """The values that the head reads. Side by side, they are a sample's features."""

    @property
    def shape(self) -> Shape:
        """Of the features."""
        first, *others = self.outputs
        return Shape.flat(sum(node.shape.size for node in self.outputs)) if others else first.shape

    @property
    def flops(self) -> int:
        return sum(node.op.flops() for node in self.nodes[1:])

    @property
    def tensor_names(self) -> list[str]:
        return [f"{node.name}.{key}" for node in self.nodes for key in node.parameters]

    def describe(self) -> str:
        """All that decides the features, but for the weights and the samples. Names do not."""
        place = {node: at for at, node in enumerate(self.nodes)}
        lines = [
            f"{node.op.identity()} {node.shape} {[place[each] for each in node.inputs]}"
            for node in self.nodes
        ]
        return "\n".join([*lines, str([place[node] for node in self.outputs])])

    @cached_property
    def head(self) -> Net:
        """The rest of the net, with the features as its input. It shares the net's ops."""
        width, height, channels = self.shape
        first = _layer(FIRST, Null(image_width=width, image_height=height, channel=channels))
        layers, copies = [first], {self.outputs[0]: first.nodes[0]}
        if len(self.outputs) > 1:
            starts = itertools.accumulate((node.shape.size for node in self.outputs), initial=0)
            for node, start in zip(self.outputs, starts, strict=False):
                layers.append(_layer(f"{node.name} (cached)", _Unpack(start, node.shape), first))
                copies[node] = layers[-1].nodes[0]
        front = set(self.nodes)
        for layer in self.net.layers.values():
            if rest := [node for node in layer.nodes if node not in front]:
                for node in rest:
                    copies[node] = replace(node, inputs=tuple(copies[each] for each in node.inputs))
                layers.append(replace(layer, nodes=[copies[node] for node in rest]))
        return Net(layers, self.net.links, self.net.cost)


class _Unpack(Selection):
    """One of several values that lie side by side in the features."""

    name = "features"

    def __init__(self, start: int, shape: Shape) -> None:
        super().__init__()
        self._start, self._shape = start, shape

    def output_shape(self) -> Shape:
        return self._shape

    def select(self, x: Array) -> Array:
        return x[..., self._start : self._start + self._shape.size].reshape(-1, *self._shape.hwc)


def _layer(name: str, connection: Layer, *inputs: NetLayer) -> NetLayer:
    layer = NetLayer(name, connection, [], list(inputs))
    layer.link()
    return layer
