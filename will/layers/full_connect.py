from will.base.shape import Shape
from will.layers.base import SIZE_KEYS, Referring, Shaped, Weighted
from will.matrix import Matrix
from will.ops.base import Parameter, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("full_connect", "full", "fc")
class FullConnect(Referring, Shaped, Weighted):
    """A fully connected (linear) layer: X = W A + b."""

    quantiles = 0
    """How many quantiles it adds for each output that its size states."""

    def idle_options(self) -> list[str]:
        return ["data", *SIZE_KEYS] if self.reference else []

    def output_shape(self) -> Shape:
        shape = self.referenced or super().output_shape()
        return Shape.flat(shape.size * (1 + self.quantiles)) if self.quantiles else shape

    def parameters(self) -> dict[str, Parameter]:
        # Files flatten both sides as channel, row, column; inside, channels are fastest.
        weight = Parameter(
            (self.output.size, self.input.size),
            split=(*self.output.chw, *self.input.chw),
            order=(4, 5, 3, 1, 2, 0),
        )
        bias = Parameter((self.output.size,), "bias", 0.0, self.output.chw, (1, 2, 0))
        return self.with_bias(weight, bias)

    def flops(self) -> int:
        return 2 * self.input.size * self.output.size

    def forward(self, t: Tensors) -> Matrix:
        return t.weight @ t.x + (t.bias if self.need_bias else 0)

    def backward(self, t: Tensors) -> Matrix:
        return t.weight.T @ t.dy

    def parameter_gradients(self, t: Tensors) -> dict[str, Matrix]:
        return {"weight": t.dy @ t.x.T, "bias": t.dy.sum(axis=1)}

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        return g.from_rows(g.add("Gemm", g.x_as_rows(), *g.named("weight", "bias"), transB=1))
