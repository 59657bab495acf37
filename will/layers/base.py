"""What layers have in common."""

from collections.abc import Iterator
from typing import ClassVar

from will.config.option import option
from will.errors import OptionError
from will.layout import Shape
from will.ops import Op, Parameter
from will.registry import chosen_by


class Layer(Op):
    """Computes X from its inputs' A."""

    chooser = chosen_by("type", option("null", "How the layer is connected to its input."))
    several_inputs: ClassVar[bool] = False


class Weighted(Layer):
    """A layer with a weight matrix and, by default, a bias."""

    need_bias: bool = option(True, "Whether a bias is added.")
    reads_output = False

    def with_bias(self, weight: Parameter, bias: Parameter) -> dict[str, Parameter]:
        return {"weight": weight, "bias": bias} if self.need_bias else {"weight": weight}


class Shaped(Layer):
    """A layer whose output's shape is written out: a count of nodes, or an image."""

    node: int | None = option(None, "Size of a flat output.", kind=int, minimum=0)
    image_width: int | None = option(
        None, "Width of an image.", kind=int, minimum=0, spellings=("width",), part=("data", 0)
    )
    image_height: int | None = option(
        None,
        "Height of an image; by default its width.",
        kind=int,
        minimum=0,
        spellings=("height",),
        part=("data", 1),
    )
    channel: int | None = option(None, "Channels of an image; by default 1.", kind=int, minimum=1)

    def written_shape(self) -> Shape | None:
        if self.image_width:
            return Shape(self.image_width, self.image_height or self.image_width, self.channel or 1)
        return Shape.flat(self.node) if self.node else None

    def output_shape(self) -> Shape:
        if shape := self.written_shape():
            return shape
        raise OptionError("has no size; set node, or image_width, image_height and channel")

    def validate(self) -> None:
        if self.image_height and not self.image_width:
            raise OptionError("image_height needs an image_width", "image_height")

    def cautions(self) -> Iterator[tuple[str, str]]:
        shape = self.written_shape()
        if shape and self.node and self.node not in (shape.size, shape.pixels):
            yield "node", f"node = {self.node} is ignored: the image, {shape}, has {shape.size}"
        if shape and not self.image_width and (self.channel or 1) > 1:
            yield "channel", "channel is ignored without an image_width"
