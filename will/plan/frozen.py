"""Cuts a net into its frozen backbones, whose output for a sample never changes, and its head."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.layers.base import Layer, Selection
from will.layers.null import Null
from will.net import Net, NetLayer, Node
from will.ops.registry import is_built_in


def frozen_backbones(net: Net) -> dict[str, Backbone]:
    """The backbone of each input that has frozen weights before all that learns or is random."""
    origins = _constant_nodes(net)
    read = {source for node in net.nodes if node not in origins for source in node.inputs}
    backbones = {}
    for name in net.inputs:
        nodes = [node for node in net.nodes if origins.get(node) == name]
        outputs = [node for node in nodes if node in read]
        if any(node.parameters for node in nodes) and not any(node.dtype for node in outputs):
            # A decoder may look at the pixels again, and a second copy of those is not wanted.
            spares_input = outputs[0] is nodes[0] and not nodes[0].shape.is_flat
            port = f"{name} (cached)" if spares_input else name
            backbones[name] = Backbone(nodes, outputs[spares_input:], port)
    return backbones


def _constant_nodes(net: Net) -> dict[Node, str]:
    """The nodes that depend on just one input, alike in every step, with the name of that input.

    No output is among them, so that a head remains.
    """
    origins = {node: name for name, node in net.inputs.items()}
    for node in net.nodes:
        op, learns = node.op, node.parameters and not node.frozen
        sources = {origins.get(each, "") for each in node.inputs}
        if learns or len(sources) != 1 or "" in sources or node.layer in net.outputs:
            continue
        is_random = op.is_identity(training=True) != op.is_identity(training=False)
        # A plugin may draw random numbers, and its code may change under a cached result.
        if not is_random and is_built_in(type(op)):
            origins[node] = sources.pop()
    return origins


@dataclass(frozen=True, eq=False)
class Backbone:
    nodes: list[Node]
    """The backbone's nodes, of which the first is the input."""
    outputs: list[Node]
    """The values that the head reads. Side by side, they are a sample's features."""
    port: str
    """The head's input for the features. It replaces the net's input of the same name."""

    @property
    def shape(self) -> Shape:
        """The shape of one sample's features."""
        first, *others = self.outputs
        return Shape.flat(sum(node.shape.size for node in self.outputs)) if others else first.shape

    @property
    def flops(self) -> int:
        return sum(node.op.flops() for node in self.nodes[1:])

    @property
    def tensor_names(self) -> list[str]:
        return [name for node in self.nodes for name in node.tensors.values()]

    def describe(self) -> str:
        """The cache key: all that decides the features, except the weights and the samples."""
        place = {node: at for at, node in enumerate(self.nodes)}
        lines = [
            f"{node.op.identity()} {node.shape} {[place[each] for each in node.inputs]}"
            + " int8" * node.quantised
            for node in self.nodes
        ]
        return "\n".join([*lines, str([place[node] for node in self.outputs])])


def head_of(net: Net, backbones: Mapping[str, Backbone]) -> Net:
    """The rest of the net, with the backbones' features as inputs. It shares the net's ops."""
    layers: dict[str, NetLayer] = {}
    copies: dict[Node, Node] = {}
    for name, backbone in backbones.items():
        (width, height, channels), outputs = backbone.shape, backbone.outputs
        if backbone.port != name:
            layers[name] = _layer(name, net.layers[name].connection)
            copies[backbone.nodes[0]] = layers[name].nodes[0]
        first = layers[backbone.port] = _layer(
            backbone.port, Null(image_width=width, image_height=height, channel=channels)
        )
        copies[outputs[0]] = first.nodes[0]
        starts = itertools.accumulate((node.shape.size for node in outputs), initial=0)
        for node, start in zip(outputs, starts, strict=False) if outputs[1:] else ():
            part = _layer(f"{node.name} (cached)", _Unpack(start=start, shape=node.shape), first)
            layers[part.name], copies[node] = part, part.nodes[0]
    frozen = {node for each in backbones.values() for node in each.nodes}
    for node in (node for node in net.nodes if node not in frozen):
        copies[node] = replace(node, inputs=tuple(copies[each] for each in node.inputs))
    for name, layer in net.layers.items():
        if rest := [copies[node] for node in layer.nodes if node not in frozen]:
            layers[name] = replace(
                layer, nodes=layers[name].nodes + rest if name in layers else rest
            )
    firsts = dict.fromkeys([*net.links.firsts, *(each.port for each in backbones.values())])
    return Net(list(layers.values()), replace(net.links, firsts=list(firsts)))


class _Unpack(Selection):
    """One of several values that lie side by side in the features."""

    name = "features"
    start: int = option(0, "The place of its first element.")
    shape: Shape = option(Shape.flat(1), "Its shape.")

    def output_shape(self) -> Shape:
        return self.shape

    def select(self, x: Array) -> Array:
        return x[..., self.start : self.start + self.shape.size].reshape(-1, *self.shape.hwc)


def _layer(name: str, connection: Layer, *inputs: NetLayer) -> NetLayer:
    layer = NetLayer(name, connection, [], list(inputs))
    layer.link({})
    return layer
