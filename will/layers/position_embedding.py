import math

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.layers.base import Layer
from will.ops.base import Parameter, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register

_CUBIC = -0.75  # the parameter of PyTorch's bicubic kernel


@register("position_embedding")
class PositionEmbedding(Layer):
    """Adds a learnt vector to each pixel, and can put a learnt class token before them all."""

    class_token: bool = option(
        False, "Whether a class token is added. The output is then a sequence, row after row."
    )
    grid: tuple[int, ...] = option(
        (),
        "Width and height of the stored grid of vectors, which is resized to the input's "
        "by bicubic interpolation; by default the input's.",
        kind=int,
        many=True,
        minimum=1,
    )
    interpolate: bool = option(
        True, "With 0, a sequence takes the first vectors of the grid as they are."
    )
    reads_input = reads_output = False
    example = "class_token = 1; grid = 5, 11"

    def validate(self) -> None:
        if len(self.grid) > 2:
            raise OptionError("grid takes a width and a height at most", "grid")

    def output_shape(self) -> Shape:
        x, (rows, columns) = self.input, self.stored_grid
        if not self.interpolate and (x.height > 1 or rows > 1 or columns < x.width):
            raise OptionError(
                f"without interpolate, it takes a sequence of at most the grid's {columns} steps; "
                "shorten the input",
                "grid",
            )
        return Shape(1 + x.pixels, 1, x.channels) if self.class_token else x

    @property
    def stored_grid(self) -> tuple[int, int]:
        """The grid's rows and columns. One number is a square's side, or a sequence's length."""
        if len(self.grid) == 1 and self.input.is_sequence:
            return 1, self.grid[0]
        return (self.grid[-1], self.grid[0]) if self.grid else self.input.hwc[:2]

    def parameters(self) -> dict[str, Parameter]:
        places, width = self.class_token + math.prod(self.stored_grid), self.input.channels
        weight = {"weight": Parameter((1, places, width), order=(0, 1, 2))}
        token = {"class_token": Parameter((1, 1, width), "scale", 0.0, order=(0, 1, 2))}
        return weight | token if self.class_token else weight

    def table(self, weight: Array, class_token: Array | None) -> Array:
        """What is added to each token of the output, as (tokens, channels)."""
        weight, first = weight.reshape(-1, self.input.channels), int(self.class_token)
        table = self._resized(weight[first:], transposed=False)
        if class_token is None:
            return table
        return np.concatenate([weight[:1] + class_token.reshape(1, -1), table])

    def table_gradients(self, of_table: Array) -> dict[str, Array]:
        first = int(self.class_token)
        of_grid = self._resized(of_table[first:], transposed=True)
        return {"weight": np.concatenate([of_table[:first], of_grid]), "class_token": of_table[:1]}

    def forward(self, t: Tensors) -> Array:
        x = t.x.tensor.reshape(-1, self.input.pixels, self.input.channels)
        if not self.class_token:
            return x + self.table(t.weight.tensor, None)
        tokens = np.concatenate([np.zeros_like(x[:, :1]), x], axis=1)
        return tokens + self.table(t.weight.tensor, t.class_token.tensor)

    def backward(self, t: Tensors) -> Array:
        return t.dy.tensor[:, :, int(self.class_token) :]

    def parameter_gradients(self, t: Tensors) -> dict[str, Array]:
        return self.table_gradients(t.dy.tensor.sum(axis=0).reshape(-1, self.input.channels))

    def _resized(self, vectors: Array, transposed: bool) -> Array:
        """Resizes the stored grid to the input's, or a gradient the other way."""
        if self.stored_grid == self.input.hwc[:2]:
            return vectors
        if not self.interpolate and transposed:
            unused = (self.stored_grid[1] - len(vectors), vectors.shape[1])
            return np.concatenate([vectors, np.zeros_like(vectors, shape=unused)])
        if not self.interpolate:
            return vectors[: self.input.width]
        sizes = zip(self.stored_grid, self.input.hwc, strict=False)
        down, across = (_bicubic(old, new, vectors) for old, new in sizes)
        if transposed:
            down, across = down.T, across.T
        rows = down @ vectors.reshape(down.shape[1], -1)
        grid = across @ rows.reshape(len(down), -1, self.input.channels)
        return grid.reshape(-1, self.input.channels)

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        tokens = g.x_as_tokens()
        if self.class_token:
            tokens = g.add("Pad", tokens, [0, 1, 0, 0, 0, 0])
        table = self.table(g.tensors["weight"], g.tensors.get("class_token"))
        return g.from_tokens(g.add("Add", tokens, table))


def _bicubic(old: int, new: int, like: Array) -> Array:
    """The (new, old) matrix of PyTorch's bicubic `interpolate`, without aligned corners."""
    centres = (np.arange(new, dtype=np.float64, like=like)[:, None] + 0.5) * (old / new) - 0.5
    taps = np.floor(centres) + np.arange(-1, 3, like=like)
    d = np.abs(taps - centres)
    near, far = ((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1, _CUBIC * (d - 1) * (d - 2) ** 2
    reads = taps.clip(0, old - 1)[:, :, None] == np.arange(old, like=like)
    return (np.where(d <= 1, near, far)[:, :, None] * reads).sum(axis=1).astype(like.dtype)
