from will.base.arrays import Array
from will.base.shape import Shape, to_nchw, to_nhwc
from will.errors import OptionError
from will.layers.base import Selection, Shaped
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("direct")
class Direct(Shaped, Selection):
    """Passes its input on, reshaped if a shape is given: width fastest, then height, channel."""

    def output_shape(self) -> Shape:
        shape = self.written_shape() or self.input
        if shape.size != self.input.size:
            raise OptionError(
                f"cannot reshape {self.input.size} values into {shape.size} ({shape}); "
                "change the shape, or use full_connect",
                "image_width" if self.image_width else "node",
            )
        return shape

    def is_identity(self, training: bool) -> bool:
        return self.output == self.input

    def select(self, x: Array) -> Array:
        return to_nhwc(to_nchw(x), self.output)

    def backward(self, t: Tensors) -> Array:
        return to_nhwc(to_nchw(t.dy.tensor), self.input)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.from_rows(g.x_as_rows())
