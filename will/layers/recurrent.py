"""Recurrent layers over a sequence's steps."""

from collections.abc import Mapping

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Weighted
from will.ops.base import Op, Parameter, Tensors
from will.ops.onnx import INT32, OnnxContext, onnx_converter
from will.ops.recurrence import Recurrence
from will.ops.registry import register


class RecurrentOp(Op):
    """An op whose maths is a `Recurrence`. A second input holds each sample's length."""

    recurrence: Recurrence
    """The cells and their sizes, set when the op is linked."""
    reads_output = False

    def parameters(self) -> dict[str, Parameter]:
        return self.recurrence.parameters()

    def flops(self) -> int:
        return self.recurrence.flops()

    def forward(self, t: Tensors) -> Array:
        return self.recurrence.forward(*self._operands(t))

    def gradients(
        self, t: Tensors, of_inputs: bool, of_parameters: bool
    ) -> tuple[Array, Mapping[str, Array]]:
        return self.recurrence.gradients(*self._operands(t), self.sequences(t.dy.tensor))

    def sequences(self, values: Array) -> Array:
        """The op's input or output as (sample, step, feature)."""
        return values.reshape(len(values), self.recurrence.steps, -1)

    def _operands(self, t: Tensors) -> tuple[dict[str, Array], Array, Array | None]:
        tensors = {name: matrix.tensor for name, matrix in t.named.items()}
        return tensors, self.sequences(t.x.tensor), t.inputs[1].tensor if t.inputs[1:] else None


class _RecurrentLayer(RecurrentOp, Weighted):
    node: int | None = option(None, "Size of the hidden state.", kind=int, minimum=1)
    bidirectional: bool = option(
        False, "Also run from the last step to the first, which doubles the output's channels."
    )
    rnn_num_layers: int = option(1, "How many such layers are stacked.", minimum=1, maximum=100)

    def kind(self) -> str:
        return self.name

    def output_shape(self) -> Shape:
        steps, height, channels = self.input
        if not self.node:
            raise OptionError(f"{self.name} needs node, the size of its hidden state")
        if height > 1:
            raise OptionError(
                f"{self.name} reads a sequence, whose steps lie along the width and whose height "
                "is 1; set image_height = 1, or to make each column a step, put a layer with "
                f"type = direct and data = {steps}, 1, {height * channels} before it"
            )
        sizes = (steps, (channels,), (self.node,), self.rnn_num_layers, 1 + self.bidirectional)
        self.recurrence = Recurrence(self.kind(), *sizes, self.need_bias)
        return Shape(steps, 1, self.recurrence.directions * self.node)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        by_step = g.add("Transpose", g.x_as_tokens(), perm=[1, 0, 2])
        lengths = (g.add("Cast", g.add.reshape(each), to=INT32) for each in g.inputs[1:])
        states = self.recurrence.to_onnx(g.add, g.tensors, by_step, *lengths)
        return g.from_tokens(g.add("Transpose", states, perm=[1, 0, 2]))


@register("lstm")
class Lstm(_RecurrentLayer):
    """PyTorch's LSTM over a sequence. It gives every step's hidden state."""

    to_onnx = _RecurrentLayer.to_onnx


@register("gru")
class Gru(_RecurrentLayer):
    """PyTorch's GRU over a sequence. It gives every step's hidden state."""

    to_onnx = _RecurrentLayer.to_onnx


@register("rnn")
class Rnn(_RecurrentLayer):
    """PyTorch's plain RNN over a sequence. It gives every step's hidden state."""

    rnn_type: str = option("tanh", "The cell's nonlinearity.", choices=["tanh", "relu"])

    def kind(self) -> str:
        return self.rnn_type

    to_onnx = _RecurrentLayer.to_onnx
