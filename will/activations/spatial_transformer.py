from collections.abc import Mapping

import numpy as np

from will.activations.base import Activation
from will.devices import Array
from will.errors import OptionError
from will.layout import Shape
from will.matrix import Matrix
from will.ops import Parameter, Result, Tensors
from will.registry import register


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
        split = (6, *self.input.outside)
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
        # A product with every pixel's share, since scattered sums on a GPU vary from run to run.
        by_column = _shares(columns, self.input.width)[..., None] * dy[:, :, None]
        by_row = _shares(rows, self.input.height).transpose(0, 2, 1)
        dx = by_row @ by_column.reshape(*dy.shape[:2], -1)
        return dx.reshape(len(dy), -1) + (t.weight.T @ of_affine).tensor, of_weights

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


def _corners(images: Array, rows: Array, columns: Array) -> list[tuple[Array, Array]]:
    """The upper and the lower pair of pixels around each place, each (N, pixels, C)."""
    samples, height, width, channels = images.shape
    framed = np.zeros_like(images, shape=(samples, height + 2, width + 2, channels))
    framed[:, 1:-1, 1:-1] = images
    sample = np.arange(samples, like=images)[:, None]

    def neighbours(places: Array, length: int) -> list[Array]:
        # fmax turns NaN into a valid index; the NaN itself still reaches the result.
        before = np.floor(places[..., 0])
        return [np.fmin(np.fmax(before + step, 0), length + 1).astype(np.intp) for step in (1, 2)]

    left, right = neighbours(columns, width)
    return [(framed[sample, y, left], framed[sample, y, right]) for y in neighbours(rows, height)]


def _between(before: Array, after: Array, places: Array) -> Array:
    return before + (places - np.floor(places)) * (after - before)


def _shares(places: Array, length: int) -> Array:
    """What each place takes from each position along an axis, as (N, pixels, length)."""
    return np.maximum(1 - np.abs(places - np.arange(length, dtype=places.dtype, like=places)), 0)
