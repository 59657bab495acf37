import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Selection
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("slice")
class Slice(Selection):
    """Takes some steps of a sequence, or columns of an image. A single step is a flat vector."""

    start: int = option(0, "The first step taken, counted from 0; -1 is the last.")
    stop: int | None = option(
        None, "The first step left out after them; by default it takes all the rest.", kind=int
    )
    example = "start = 2; stop = -3"

    def output_shape(self) -> Shape:
        width = self.input.width
        start, stop, _ = slice(self.start, self.stop).indices(width)
        if start >= stop or max(abs(self.start), abs(self.stop or 0)) > width:
            raise OptionError(
                f"start and stop must select some of the input's {width} steps, and lie between "
                f"-{width} and {width}; to take channels, use type = extract",
                "start" if self.stop is None else "stop",
            )
        self.taken = slice(start, stop)
        return self.input._replace(width=stop - start)

    def select(self, x: Array) -> Array:
        return x[:, :, self.taken]

    def backward(self, t: Tensors) -> Array:
        dy = t.dy.tensor
        dx = np.zeros_like(dy, shape=(len(dy), *self.input.hwc))
        dx[:, :, self.taken] = dy
        return dx

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        ends = [self.taken.start], [self.taken.stop]
        return g.from_image(g.add("Slice", g.x_as_image(), *ends, [3]))
