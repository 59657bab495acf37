import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Layer
from will.ops.base import Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register
from will.ops.steps import real_steps, real_steps_in_onnx


@register("statistics_pool")
class StatisticsPool(Layer):
    """Each channel's mean over all steps or pixels, then each one's standard deviation.

    The deviation divides by n - 1, as PyTorch's `std` does. That of a single step is 0.
    """

    groups: int = option(
        1, "Groups of channels that each give their means, then their deviations.", minimum=1
    )
    reads_output = False

    def output_shape(self) -> Shape:
        channels = self.input.channels
        if channels % self.groups:
            message = f"groups = {self.groups} must divide the input's {channels} channels"
            raise OptionError(message, "groups")
        return Shape.flat(2 * channels)

    def flops(self) -> int:
        return 4 * self.input.size

    def forward(self, t: Tensors) -> Array:
        _, _, mean, _, deviation = self._moments(t)
        parts = [each.reshape(len(each), self.groups, -1) for each in (mean, deviation)]
        return np.concatenate(parts, axis=2)

    def backward(self, t: Tensors) -> Array:
        real, count, mean, centred, deviation = self._moments(t)
        dy = t.dy.tensor.reshape(len(mean), self.groups, 2, -1)
        of_mean, of_deviation = (dy[:, :, at].reshape(mean.shape) for at in (0, 1))
        scale = np.maximum(count - 1, 1) * np.where(deviation > 0, deviation, 1)
        return real * (of_mean / count) + centred * (of_deviation / scale)

    def _moments(self, t: Tensors) -> tuple[Array, ...]:
        """The mask, count, mean, centred values and deviation. A second input holds lengths."""
        x = t.x.tensor
        real = np.ones_like(x[..., :1])
        for lengths in t.inputs[1:]:
            real = real * real_steps(lengths.tensor, self.input.width)
        count = _total(real)
        mean = _total(x * real) / count
        centred = (x - mean) * real
        variance = _total(centred * centred) / np.maximum(count - 1, 1)
        return real, count, mean, centred, np.sqrt(variance)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        def total(values: str) -> str:
            if g.inputs[1:]:
                values = g.add("Where", real_steps_in_onnx(g), values, 0.0)
            return g.add("ReduceSum", values, [2, 3])

        x = g.x_as_image()
        count = total(g.add.constant(np.ones((1, 1, *self.input.hwc[:2])), f"{g.add.scope}.ones"))
        mean = g.add("Div", total(x), count)
        centred = g.add("Sub", x, mean)
        divisor = g.add("Max", g.add("Sub", count, 1.0), 1.0)
        deviation = g.add("Sqrt", g.add("Div", total(g.add("Mul", centred, centred)), divisor))
        size = self.input.channels // self.groups
        parts = [g.add.reshape(each, self.groups, size) for each in (mean, deviation)]
        return g.from_rows(g.add("Flatten", g.add("Concat", *parts, axis=2)))


def _total(values: Array) -> Array:
    return values.sum(axis=(1, 2), keepdims=True, dtype=np.float64).astype(values.dtype)
