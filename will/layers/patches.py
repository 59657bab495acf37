from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Selection
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("patches")
class Patches(Selection):
    """Makes one token of each run of steps: those of its first channel, then the next channel's."""

    patch_size: int = option(1, "The steps in a patch.", minimum=1)
    max_steps: int | None = option(None, "A longer input is an error.", kind=int, minimum=1)
    example = "patch_size = 3"

    def output_shape(self) -> Shape:
        (width, height, channels), size = self.input, self.patch_size
        if width % size or width > (self.max_steps or width):
            most = f", up to {self.max_steps}" if self.max_steps else ""
            raise OptionError(
                f"its input has {width} steps; give it a multiple of {size}{most}", "patch_size"
            )
        return Shape(width // size, height, channels * size)

    def select(self, x: Array) -> Array:
        patches = x.reshape(-1, self.patch_size, self.input.channels).swapaxes(1, 2)
        return patches.reshape(-1, *self.output.hwc)

    def backward(self, t: Tensors) -> Array:
        steps = t.dy.tensor.reshape(-1, self.input.channels, self.patch_size).swapaxes(1, 2)
        return steps.reshape(-1, *self.input.hwc)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        split = g.add.reshape(g.x, self.input.channels, self.output.pixels, self.patch_size)
        return g.from_rows(g.add("Flatten", g.add("Transpose", split, perm=[0, 1, 3, 2])))
