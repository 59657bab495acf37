import functools
import itertools
import math

import numpy as np

from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Layer
from will.ops.base import Result, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("combine")
class Combine(Layer):
    """Adds or multiplies its inputs, or stacks their channels."""

    combine_type: str = option(
        "add",
        "How the inputs are joined. In multiply, a 1 x 1 input applies to every pixel.",
        choices=["add", "concat", "multiply"],
        spellings=["concat_type"],
    )
    factors: tuple[float, ...] = option(
        (), "A weight for each input of add; by default 1.", kind=float, many=True
    )
    several_inputs = True
    reads_input = reads_output = False

    def idle_options(self) -> list[str]:
        return [] if self.combine_type == "add" else ["factors"]

    def output_shape(self) -> Shape:
        if self.combine_type == "concat":
            if len({shape[:2] for shape in self.inputs}) > 1:
                raise OptionError("concat needs inputs of one width and height; pad or pool them")
            return self.input._replace(channels=sum(shape.channels for shape in self.inputs))
        if self.combine_type == "multiply":
            self.reads_input, largest = True, max(self.inputs, key=lambda shape: shape.size)
            if not {largest, Shape.flat(largest.channels)}.issuperset(self.inputs):
                raise OptionError(
                    "multiply needs inputs of one shape, or of 1 x 1 with the same channels"
                )
            return largest
        if len(set(self.inputs)) > 1:
            raise OptionError("add needs inputs of one shape; pad, pool or convolve them to match")
        if len(self.weights) != len(self.inputs):
            raise OptionError(
                f"there are {len(self.weights)} factors; give one for each of the "
                f"{len(self.inputs)} inputs",
                "factors",
            )
        return self.input

    def is_identity(self, training: bool) -> bool:
        return len(self.inputs) == 1 and not self.factors

    @property
    def weights(self) -> tuple[float, ...]:
        return self.factors or (1.0,) * len(self.inputs)

    @property
    def channel_ranges(self) -> list[slice]:
        """Where each input lies among the channels of a concat."""
        ends = itertools.accumulate((shape.channels for shape in self.inputs), initial=0)
        return [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    def forward(self, t: Tensors) -> Result:
        if self.combine_type == "concat":
            return np.concatenate([x.tensor for x in t.inputs], axis=3)
        if self.combine_type == "multiply":
            return math.prod(x.tensor for x in t.inputs)
        return sum(weight * x for weight, x in zip(self.weights, t.inputs, strict=True))

    def backward(self, t: Tensors) -> list[Result]:
        if self.combine_type == "concat":
            return [t.dy.tensor[..., channels] for channels in self.channel_ranges]
        if self.combine_type == "multiply":
            return [self._through_product(t, at) for at in range(len(t.inputs))]
        return [weight * t.dy for weight in self.weights]

    def _through_product(self, t: Tensors, at: int) -> Result:
        others = (x.tensor for place, x in enumerate(t.inputs) if place != at)
        dx = math.prod(others, start=t.dy.tensor)
        return dx if self.inputs[at] == self.output else dx.sum(axis=(1, 2), dtype=np.float64)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        if self.combine_type == "concat":
            return g.add("Concat", *g.inputs, axis=1)
        if self.combine_type == "multiply":
            factors = [
                x if shape == self.output else g.add.reshape(x, *shape.chw)
                for x, shape in zip(g.inputs, self.inputs, strict=True)
            ]
            return functools.reduce(functools.partial(g.add, "Mul"), factors)
        pairs = zip(g.inputs, self.weights, strict=True)
        terms = [x if weight == 1 else g.add("Mul", x, weight) for x, weight in pairs]
        return functools.reduce(functools.partial(g.add, "Add"), terms)
