"""What layers have in common."""

import itertools
from collections.abc import Iterator, Sequence

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.ops.base import Op, Parameter, Result, Tensors
from will.ops.registry import chosen_by

SIZE_KEYS = ("node", "image_width", "image_height", "channel")


class Layer(Op):
    """Computes X from its inputs' A."""

    chooser = chosen_by("type", option("null", "How the layer is connected to its input."))
    several_inputs: bool = False


class IdLayer(Layer):
    """A layer whose inputs are ids: the data's whole numbers, unscaled, as int64.

    Its output is of the net's float type. Ids have no gradient, so it needs no `backward`.
    """

    def id_count(self) -> int:
        """Ids run from 0 to one less than this. Data with any other is refused."""
        return 2**63 - 1

    def backward(self, t: Tensors) -> Sequence[Result]:
        return ()


class Selection(Layer):
    """A layer that only picks and moves values, so that its output has its input's dtype."""

    reads_input = reads_output = False

    def select(self, x: Array) -> Array:
        """The output for an input of any dtype, both (N, H, W, C)."""
        raise NotImplementedError

    def flops(self) -> int:
        return 0

    def forward(self, t: Tensors) -> Array:
        return self.select(t.x.tensor)


class Weighted(Layer):
    """A layer with a weight matrix and, by default, a bias."""

    need_bias: bool = option(True, "Whether a bias is added.")
    reads_output = False

    def with_bias(self, weight: Parameter, bias: Parameter) -> dict[str, Parameter]:
        return {"weight": weight, "bias": bias} if self.need_bias else {"weight": weight}


class Quantisable(Weighted):
    """A layer that can multiply tokens by its weights in int8, while it is frozen."""

    wants_int8 = False
    """Whether `precision` is int8. That key is no option of the class, as blocks hand it down."""

    @property
    def runs_in_int8(self) -> bool:
        return self.wants_int8


class Referring(Layer):
    """A layer that can take the size of its output from another."""

    reference: str = option("", "An earlier layer, whose size the output takes.")
    referenced: Shape | None = None
    """That layer's shape, which the net fills in."""


class Shaped(Layer):
    """A layer whose output's shape is written out: a count of nodes, or an image."""

    data: tuple[int, ...] = option(
        (),
        "The shape as a list: node, or width, height[, channel].",
        kind=int,
        many=True,
        minimum=1,
    )
    node: int | None = option(
        None, "Size of a flat output; in an input or output, also auto.", kind=int, minimum=0
    )
    image_width: int | None = option(
        None, "Width of an image.", kind=int, minimum=0, spellings=("width",)
    )
    image_height: int | None = option(
        None,
        "Height of an image; by default its width.",
        kind=int,
        minimum=0,
        spellings=("height",),
    )
    channel: int | None = option(None, "Channels of an image; by default 1.", kind=int, minimum=1)

    def written_shape(self) -> Shape | None:
        node, width, height, channels = self._sizes()
        if width:
            return Shape(width, height or width, channels or 1)
        return Shape.flat(node) if node else None

    def output_shape(self) -> Shape:
        if shape := self.written_shape():
            return shape
        raise OptionError("has no size; set node, or image_width, image_height and channel")

    def validate(self) -> None:
        _, width, height, _ = self._sizes()
        if len(self.data) > 3:
            raise OptionError("data takes a width, a height and channels at most", "data")
        if height and not width:
            raise OptionError("image_height needs an image_width", "image_height")

    def warnings(self) -> Iterator[tuple[str, str]]:
        (node, width, _, channels), shape = self._sizes(), self.written_shape()
        if shape and node and node not in (shape.size, shape.pixels):
            yield "node", f"node = {node} is ignored: the image, {shape}, has {shape.size}"
        if not width and channels > 1:
            yield "channel", "channel is ignored without an image_width"

    def _sizes(self) -> list[int]:
        """The values of `SIZE_KEYS`, 0 where unset. Of `data` and a single key, the later wins."""
        listed = dict(zip(SIZE_KEYS[1:], self.data, strict=False))
        if len(self.data) == 1:
            listed = {"node": self.data[0], "image_width": 0, "image_height": 0}
        later = set(itertools.dropwhile(lambda key: key != "data", self.origins))
        return [
            listed[key] if key in listed and key not in later else getattr(self, key) or 0
            for key in SIZE_KEYS
        ]
