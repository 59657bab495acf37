"""What the data must know of a net: its inputs and its outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from will.base.arrays import Array
from will.base.shape import Shape
from will.costs.base import default_cost
from will.costs.pixels import PixelCost
from will.costs.quantiles import WithQuantiles
from will.layers.column_embedding import ColumnEmbedding
from will.layers.null import Null, padding_of
from will.net import Net, Output, last_activation


@dataclass(frozen=True)
class InputPort:
    name: str
    shape: Shape
    columns: tuple[str, ...] = ()
    """The columns that the config names. Without any, it takes those that no other does."""
    feature: str | None = None
    """The type of its columns, if the config states one."""
    id_counts: Array | None = None
    """How many ids each place allows; None unless it holds ids."""
    padding: float | None = None
    embedding: str = ""
    """The `column_embedding` that reads it, if one does."""
    layout: tuple[int, ...] = ()
    """The `layout` of that `column_embedding`."""
    is_open: bool = False
    """Whether the data is still to decide `shape`."""
    resizable: Net | None = None
    """The net, if it may be resized for longer samples. In training it may not."""

    @classmethod
    def of(cls, net: Net, name: str) -> InputPort:
        layer = net.layers[name]
        op, readers = layer.connection, {each.name: each.connection for each in layer.readers}
        assert isinstance(op, Null)
        layouts = ((k, v.layout) for k, v in readers.items() if isinstance(v, ColumnEmbedding))
        own = op.columns, op.feature, net.id_counts[name], padding_of(op)
        return cls(name, layer.shape, *own, *next(layouts, ("", ())), resizable=net)

    @property
    def takes_ids(self) -> bool:
        return self.id_counts is not None

    @property
    def takes_texts(self) -> bool:
        return self.feature == "tokens"

    @property
    def is_exact(self) -> bool:
        """Whether it holds ids, which scaling or augmenting would spoil."""
        return self.takes_ids or bool(self.embedding)


@dataclass(frozen=True)
class OutputPort:
    name: str
    shape: Shape
    columns: tuple[str, ...] = ()
    """The columns that its `target` key names. Without any, it takes `label_column`."""
    probabilities: bool = False
    """Whether its values stand for probabilities."""
    exclusive: bool = False
    """Whether its probabilities add up to 1."""
    unbounded: bool = True
    """Whether its values have no bounds, so that the targets may be standardised."""
    is_open: bool = False
    """Whether the data is still to decide `shape`. `open_activation` is alike."""
    open_activation: bool = False
    classifies: bool | None = None
    """Whether the config shows that the targets are classes; None if it does not tell."""
    follows_data: bool = False
    """Whether the config leaves its activation to the data, decided yet or not."""
    quantiles: tuple[float, ...] = ()
    """The levels of its quantiles. Their values follow those of `shape`, the targets'."""
    pretrained_forecast: Shape | None = None
    """The shape of the pretrained forecast that follows those values, in a blend."""
    pixel_classes: int = 0
    """The number of classes at each pixel, if its targets are masks."""

    @classmethod
    def of(cls, net: Net, output: Output) -> OutputPort:
        layer = net.layers[output.name]
        last, pretrained = last_activation(layer), output.pretrained_forecast
        probabilities = "cross_entropy" in (output.cost.name, default_cost(last))
        of_masks = isinstance(output.cost, PixelCost)
        return cls(
            layer.name,
            output.target.shape,
            layer.target,
            probabilities,
            exclusive=probabilities and (last is None or last.name != "sigmoid"),
            unbounded=last is None and not probabilities,
            quantiles=output.cost.levels if isinstance(output.cost, WithQuantiles) else (),
            pretrained_forecast=pretrained.shape if pretrained else None,
            pixel_classes=layer.shape.channels if of_masks else 0,
        )

    @property
    def sigmoids(self) -> bool:
        return self.probabilities and not self.exclusive


@dataclass(frozen=True)
class Ports:
    """A net's ports by their layers' names, with layer_in and layer_out first."""

    inputs: Mapping[str, InputPort]
    outputs: Mapping[str, OutputPort]

    @classmethod
    def of(cls, net: Net) -> Ports:
        return cls(
            {name: InputPort.of(net, name) for name in net.inputs},
            {name: OutputPort.of(net, each) for name, each in net.outputs.items()},
        )

    @property
    def input(self) -> InputPort:
        return next(iter(self.inputs.values()))

    @property
    def output(self) -> OutputPort:
        return next(iter(self.outputs.values()))

    @property
    def are_several(self) -> bool:
        """Whether the net has more than one input, or more than one output."""
        return len(self.inputs) + len(self.outputs) > 2

    @property
    def named_columns(self) -> list[str]:
        ports: list[InputPort | OutputPort] = [*self.inputs.values(), *self.outputs.values()]
        return [name for port in ports for name in port.columns]
