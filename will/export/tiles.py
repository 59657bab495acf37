"""`Tiling` as ONNX nodes: an image of any size becomes a batch of tiles, and those give its mask.

Cutting and joining are each a matrix product along the rows and one along the columns.
"""

import numpy as np
from onnx import TensorProto

from will.base.shape import Shape
from will.data.features.image import Image
from will.data.features.mask import Mask
from will.data.media.images.tiles import FAR_LARGER, longest_step
from will.export.builder import GraphBuilder
from will.export.image import Span, double, resized, resizing_weights, triangle


class Tiles:
    def __init__(self, add: GraphBuilder, name: str, shape: Shape, image: Image) -> None:
        """`name` is that of the graph's (H, W, C) input."""
        add.scope, self._add, self._shape, self._filter = "tiles", add, shape, image.fit.filter
        sides = add("Cast", add("Shape", name, end=2), to=TensorProto.DOUBLE)
        self._axes = [
            _Axis(add, add("Gather", sides, np.array(at)), size, image.scale)
            for at, size in enumerate(shape.hwc[:2])
        ]

    def cut(self, image: str) -> str:
        """Cuts bytes (H, W, C) into floats (tiles, C, H, W), from 0 to 1."""
        add, (rows, columns), (width, height, channels) = self._add, self._axes, self._shape
        add.scope = "tiles"
        x = resized(add, image, rows.cutting(self._filter), columns.cutting(self._filter))
        grid = add("Concat", [channels], rows.count, [height], columns.count, [width], axis=0)
        x = add("Transpose", add("Reshape", x, grid), perm=[1, 3, 0, 2, 4])
        return add("Reshape", x, [-1, channels, height, width])

    def mask(self, chances: str, mask: Mask) -> str:
        """Joins the tiles' probabilities into the image's values or colours."""
        add, (rows, columns), (width, height, _) = self._add, self._axes, self._shape
        add.scope, classes = "mask", len(mask.values)
        grid = add("Concat", rows.count, columns.count, [classes, height, width], axis=0)
        x = add("Transpose", add("Reshape", chances, grid), perm=[2, 0, 3, 1, 4])
        x = add(
            "Reshape", x, add("Concat", [classes, -1], add("Mul", columns.count, [width]), axis=0)
        )
        x = add("MatMul", add("MatMul", rows.joining(), x), add("Transpose", columns.joining()))
        return add("Gather", add.exact(mask.table), add("ArgMax", x, axis=0, keepdims=0))


class _Axis:
    """The nodes for `media.images.tiles.Axis`."""

    def __init__(self, add: GraphBuilder, side: str, size: int, scale: float) -> None:
        zero, one, own = double(add, 0), double(add, 1), double(add, size)
        length = add("Round", add("Mul", side, double(add, scale)))
        length = add("Where", add("Greater", length, double(add, FAR_LARGER * size)), length, own)
        room = add("Sub", length, own)
        steps = add("Ceil", add("Div", room, double(add, longest_step(size))))
        tiles = add("Unsqueeze", add("Range", zero, add("Add", steps, one), one), [1])
        starts = add("Floor", add("Div", add("Mul", tiles, room), add("Max", steps, one)))
        centres = add("Add", starts, double(add, np.arange(size) + 0.5))
        self._add, self._side, self._size = add, side, size
        self._span = Span(zero, side, zero, length)
        self._centres, self.count = add("Reshape", centres, [-1, 1]), add("Shape", tiles, end=1)

    def cutting(self, filter_: str) -> str:
        """The matrix that cuts: (all tiles' pixels, the image's pixels)."""
        return resizing_weights(self._add, self._side, self._span, self._centres, filter_)

    def joining(self) -> str:
        """The matrix that joins: (the image's pixels, all tiles' pixels)."""
        add, length, half = self._add, self._span.extent, double(self._add, 0.5)
        tent = np.minimum(np.arange(self._size), np.arange(self._size)[::-1]) + 0.5
        tents, centres = add("Tile", tent, self.count), add("Transpose", self._centres)

        def near(places: str) -> str:
            gaps = add("Cast", add("Sub", places, centres), to=TensorProto.FLOAT)
            return triangle(add, add("Abs", gaps))

        shares = add("Div", tents, add("MatMul", near(self._centres), tents))
        pixels = add("Unsqueeze", add("Range", half, self._side, double(add, 1)), [1])
        places = add("Max", add("Mul", pixels, add("Div", length, self._side)), half)
        return add("Mul", near(add("Min", places, add("Sub", length, half))), shares)
