"""The same net for sequences of another length. Its weights fit as they are."""

import copy
from collections.abc import Mapping
from dataclasses import replace

from will.base.shape import Shape
from will.errors import OptionError
from will.layers.null import Null
from will.layers.position_embedding import PositionEmbedding
from will.lengths.masking import PaddingError, mask_padding
from will.net import Net, NetLayer


def resized(net: Net, shapes: Mapping[str, Shape]) -> Net:
    """The net with inputs of these shapes, or an OptionError that names the layer at fault."""
    layers: dict[str, NetLayer] = {}
    for name, old in net.layers.items():
        layer = replace(
            old,
            connection=_input(old, shapes[name]) if name in shapes else copy.copy(old.connection),
            activations=list(map(copy.copy, old.activations)),
            inputs=[layers[each.name] for each in old.inputs],
            readers=[],
            cost=copy.copy(old.cost),
        )
        try:
            layer.link(layers)
        except OptionError as error:
            raise OptionError(f"[{name}] {error}") from error
        if layer.parameters != old.parameters:
            has_grid = isinstance(layer.connection, PositionEmbedding)
            remedy = "; train it with a larger grid" * has_grid
            raise OptionError(f"the weights of {name} depend on the length{remedy}")
        for node, twin in zip(layer.nodes, old.nodes, strict=True):
            node.frozen, node.dtype = twin.frozen, twin.dtype
        layers[name] = layer
        for source in layer.inputs:
            source.readers.append(layer)
        if name in net.outputs and layer.shape != old.shape:
            raise OptionError(f"the shape of {name} depends on the length")
    try:
        mask_padding(list(layers.values()), net.links)
    except PaddingError as error:
        raise OptionError(f"[{error.node.layer}] {error}") from error
    return Net(list(layers.values()), net.links)


def _input(layer: NetLayer, shape: Shape) -> Null:
    padding = getattr(layer.connection, "padding_value", None)
    return Null(data=tuple(shape), padding_value=padding)
