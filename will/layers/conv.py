from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Quantisable
from will.layers.window import Windowed
from will.matrix import Matrix
from will.ops import int8
from will.ops.base import Parameter, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("conv", "convolution", "corr", "correlation", "conv2")
class Conv(Windowed, Quantisable):
    """Cross-correlation: each output pixel is W times the patch under the window, plus b."""

    channel: int = option(1, "Output channels.", minimum=1)
    dilation: int = option(1, "Spacing between the window's elements.", minimum=1)
    groups: int = option(1, "Groups of channels that are convolved separately.", minimum=1)

    def output_shape(self) -> Shape:
        if self.input.channels % self.groups or self.channel % self.groups:
            raise OptionError(
                f"groups = {self.groups} must divide both the input's {self.input.channels} "
                f"channels and the layer's {self.channel}",
                "groups",
            )
        self.window = self.slide(tiled=False, dilation=self.dilation)
        return self.window.output(self.channel)

    @property
    def is_pointwise(self) -> bool:
        slides = (self.window.rows, self.window.columns)
        return all(s.size == s.stride == 1 and s.steps == s.length for s in slides)

    @property
    def is_linear(self) -> bool:
        """Whether it is a linear layer for each pixel."""
        return self.is_pointwise and self.groups == 1

    @property
    def runs_in_int8(self) -> bool:
        """Whether it can and should. Only a linear layer on a sequence has an int8 kernel."""
        return self.wants_int8 and self.is_linear and self.input.is_sequence

    def parameters(self) -> dict[str, Parameter]:
        reads = self.input.channels // self.groups
        shape = (self.channel, reads, self.window.rows.size, self.window.columns.size)
        weight = Parameter(shape, order=(2, 3, 1, 0))
        return self.with_bias(weight, Parameter((self.channel,), "bias", 0.0))

    def flops(self) -> int:
        return 2 * self.output.size * self.window.size * self.input.channels // self.groups

    def forward(self, t: Tensors) -> Matrix:
        patches, weight = self._patches(t.x), self._by_group(t.weight)
        pixels = int8.linear(patches[0], weight[0], True)[None] if t.quantised else patches @ weight
        y = Matrix.sharing(pixels.transpose(1, 0, 2).copy()).reshape(self.channel, -1)
        return y + t.bias if self.need_bias else y

    def backward(self, t: Tensors) -> Array:
        patches = self._by_group(t.dy) @ self._by_group(t.weight).transpose(0, 2, 1)
        patches = patches.reshape(self.groups, *t.dy.tensor.shape[:3], self.window.size, -1)
        patches = patches.transpose(1, 2, 3, 4, 0, 5)
        return self.window.scatter(patches.reshape(*patches.shape[:4], self.input.channels))

    def parameter_gradients(self, t: Tensors) -> dict[str, Array]:
        weight = self._patches(t.x).transpose(0, 2, 1) @ self._by_group(t.dy)
        return {"weight": weight.transpose(1, 0, 2), "bias": t.dy.reshape(self.channel, -1).sum(1)}

    def _patches(self, x: Matrix) -> Array:
        """The patches as (group, output pixel, window place and input channel)."""
        reads = self.input.channels // self.groups
        patches = self.window.gather(x.tensor).reshape(-1, self.window.size, self.groups, reads)
        return patches.transpose(2, 0, 1, 3).reshape(self.groups, len(patches), -1)

    def _by_group(self, matrix: Matrix) -> Array:
        """A view as (group, anything, output channel), of values whose channels are fastest."""
        split = matrix.tensor.reshape(-1, self.groups, self.channel // self.groups)
        return split.transpose(1, 0, 2)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        if g.quantised:
            return g.from_tokens(g.linear(g.x_as_tokens(), "weight", "bias"))
        y = g.add(
            "Conv",
            g.x_as_image(),
            *g.named("weight", "bias"),
            dilations=[self.dilation] * 2,
            group=self.groups,
            **self.window.onnx_attributes(),
        )
        return g.from_image(y)
