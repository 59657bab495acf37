from collections.abc import Mapping

import numpy as np

from will.activations.base import Activation
from will.base.arrays import Array
from will.base.shape import Shape
from will.errors import OptionError
from will.matrix import Matrix
from will.ops.base import Parameter, Result, Tensors
from will.ops.onnx import OnnxContext, onnx_converter
from will.ops.registry import register


@register("st", "spatial_transformer")
class SpatialTransformer(Activation):
    """Resamples the image through the 2x3 affine matrix W x + b, which starts as the identity.

    Sampling is bilinear, with zeros outside. The image's outer edges are at -1 and 1, as in
    PyTorch's affine_grid and grid_sample.
    """

    reads_output = False

    def output_shape(self) -> Shape:
        if self.input.is_flat:
            raise OptionError("st needs an image; give the layer an image_width")
        return self.input

    def parameters(self) -> dict[str, Parameter]:
        split = (6, *self.input.chw)
        return {
            "weight": Parameter((6, self.input.size), "weight", 0.0, split, (2, 3, 1, 0)),
            "bias": Parameter((6,), "bias", (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)),
        }

    def flops(self) -> int:
        return 20 * self.input.size + 12 * self.input.pixels

    def forward(self, t: Tensors) -> Array:
        rows, columns = self._sources(t)
        upper, lower = (_between(*pair, columns) for pair in _corners(t.x.tensor, rows, columns))
        return _between(upper, lower, rows)

    def gradients(
        self, t: Tensors, of_inputs: bool, of_parameters: bool
    ) -> tuple[Result, Mapping[str, Result]]:
        rows, columns = self._sources(t)
        dy = t.dy.tensor.reshape(len(rows), self.input.pixels, -1)
        upper, lower = _corners(t.x.tensor, rows, columns)
        across = _between(upper[1] - upper[0], lower[1] - lower[0], rows) * (self.input.width / 2)
        down = (_between(*lower, columns) - _between(*upper, columns)) * (self.input.height / 2)
        of_places = np.stack([(dy * across).sum(axis=2), (dy * down).sum(axis=2)], axis=1)
        of_affine = Matrix.sharing((of_places @ self._grid(dy).T).reshape(-1, 6).copy())
        of_weights = {"weight": of_affine @ t.x.T, "bias": of_affine.sum(axis=1)}
        if not of_inputs:
            return (), of_weights
        dx = self._spread(dy, rows, columns).reshape(len(dy), -1)
        return dx + (t.weight.T @ of_affine).tensor, of_weights

    def _spread(self, dy: Array, rows: Array, columns: Array) -> Array:
        """The transpose of sampling, as products: scattered sums on a GPU vary from run to run."""
        width, height, channels = self.input
        dx = np.zeros_like(dy, shape=(len(dy), height, width * channels))
        for start in range(0, self.input.pixels, width):  # a row at a time, to bound the memory
            row = slice(start, start + width)
            across = _shares(columns[:, row], width)[..., None] * dy[:, row, None]
            down = _shares(rows[:, row], height).transpose(0, 2, 1)
            dx += down @ across.reshape(len(dy), width, -1)
        return dx

    def _grid(self, like: Array) -> Array:
        """(x, y, 1) at the centre of each pixel, as (3, pixels)."""
        x, y = (
            (2 * np.arange(length, dtype=like.dtype, like=like) + 1) / length - 1
            for length in (self.input.width, self.input.height)
        )
        grid = np.ones_like(like, shape=(3, len(y), len(x)), order="C")
        grid[0], grid[1] = x, y[:, None]
        return grid.reshape(3, -1)

    def _sources(self, t: Tensors) -> tuple[Array, Array]:
        """The row and the column that each output pixel is read from, each (N, pixels, 1)."""
        affine = (t.weight @ t.x + t.bias).tensor.reshape(-1, 2, 3)
        places = (affine @ self._grid(affine))[..., None] + 1
        return (places[:, 1] * self.input.height - 1) / 2, (places[:, 0] * self.input.width - 1) / 2

    @onnx_converter
    def to_onnx(self, g: OnnxContext) -> str:
        add, (width, height, _) = g.add, self.input
        affine = add("Gemm", g.x_as_rows(), *g.named("weight", "bias"), transB=1)
        places = add("MatMul", add.reshape(affine, 2, 3), self._grid(np.empty(0)))
        grid = add.reshape(add("Transpose", places, perm=[0, 2, 1]), height, width, 2)
        return add("GridSample", g.x, grid, align_corners=0)


def _corners(images: Array, rows: Array, columns: Array) -> list[tuple[Array, Array]]:
    """The upper and the lower pair of pixels around each place, each (N, pixels, C)."""
    samples, height, width, channels = images.shape
    framed = np.zeros_like(images, shape=(samples, height + 2, width + 2, channels))
    framed[:, 1:-1, 1:-1] = images
    pixels = framed.reshape(-1, channels)
    first_rows = np.arange(samples, like=images)[:, None] * (height + 2)

    def neighbours(places: Array, length: int) -> list[Array]:
        """Whatever lies beyond the image is read from the frame of zeros."""
        before = np.floor(places[..., 0]).astype(np.intp)
        return [(before + step).clip(0, length + 1) for step in (1, 2)]

    left, right = neighbours(columns, width)
    starts = [(first_rows + row) * (width + 2) for row in neighbours(rows, height)]
    return [(pixels.take(at + left, axis=0), pixels.take(at + right, axis=0)) for at in starts]


def _between(before: Array, after: Array, places: Array) -> Array:
    return before + (places - np.floor(places)) * (after - before)


def _shares(places: Array, length: int) -> Array:
    """What each place takes from each position along an axis, as (N, pixels, length)."""
    return np.maximum(1 - np.abs(places - np.arange(length, dtype=places.dtype, like=places)), 0)
